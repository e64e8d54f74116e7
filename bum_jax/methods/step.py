"""The one training step, which runs any method."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bum_jax.errors import UserError
from bum_jax.methods.base import Batch, Forward, Method, Outputs, Term
from bum_jax.models.network import Network
from bum_jax.models.share import Share
from bum_jax.models.weights import Weights, flatten, is_parameter, variables_of

Metrics = dict[str, Array]


class State(NamedTuple):
    """Everything that a step reads and writes."""

    step: Array  # within the stage
    steps: Array  # the stage's length; as data, it does not force a new compilation
    trained: Weights
    fixed: Weights  # running statistics, and parameters that the method leaves alone
    anchor: Weights  # the starting weights, for a method with anchored batches
    optimizer: optax.OptState

    @property
    def weights(self) -> Weights:
        return self.trained | self.fixed


@dataclass(frozen=True)
class Learner:
    """A method bound to a network and an optimiser: `init` and a pure `step`."""

    method: Method
    network: Network
    optimizer: optax.GradientTransformationExtraArgs
    frozen_trunk: bool = False  # inputs are then the trunk's features
    freeze_batch_norm: bool = False  # the trunk's
    share: Callable[[int], Share] = Share
    average: Callable[[Weights], Weights] = lambda gradients: gradients  # over devices

    def init(self, key: Array, weights: Weights, steps: Array | int) -> State:
        """The state before the first of `steps` steps."""
        anchor = dict(weights) if self.method.anchored else {}
        if adversary := self.method.adversary:
            inputs = jnp.zeros((1, adversary.inputs))
            weights = weights | flatten("adversary", adversary.module.init(key, inputs))
        trained = {n: w for n, w in weights.items() if is_parameter(n) and self.method.trains(n)}
        fixed = {n: w for n, w in weights.items() if n not in trained}
        optimizer = self.optimizer.init(trained)
        return State(jnp.int32(0), jnp.int32(steps), trained, fixed, anchor, optimizer)

    def step(self, key: Array, state: State, batch: Batch) -> tuple[State, Metrics]:
        """One update on already augmented batches."""
        progress = state.step / state.steps
        gradients, (metrics, statistics) = jax.grad(self._loss, has_aux=True)(
            state.trained, state, key, batch, progress
        )
        updates, optimizer = self.optimizer.update(
            self.average(gradients), state.optimizer, state.trained, progress=progress
        )
        return state._replace(
            step=state.step + 1,
            trained=optax.apply_updates(state.trained, updates),
            fixed=state.fixed | statistics,
            optimizer=optimizer,
        ), metrics

    def _loss(
        self, trained: Weights, state: State, key: Array, batch: Batch, progress: Array
    ) -> tuple[Array, tuple[Metrics, Weights]]:
        method, weights = self.method, trained | state.fixed
        compose_key, dropout_key, term_key = jax.random.split(key, 3)
        batch, extras = method.compose(compose_key, batch) if method.compose else (batch, None)
        live = {name: batch[name] for name in batch if name not in method.anchored}
        forwards, statistics = self._forward(weights, dropout_key, live, training=True)
        if anchored := {name: batch[name] for name in batch if name in method.anchored}:
            forwards |= self._forward(state.anchor, dropout_key, anchored, training=False)[0]

        def discriminate(inputs: Array) -> Array:
            if method.adversary is None:
                raise UserError("it calls the discriminator, and this method has none")
            variables = variables_of("adversary", weights)
            return jnp.asarray(method.adversary.module.apply(variables, inputs))

        def classify(features: Array, key: Array, count: int) -> Array:
            return self.network.classify(weights, features, key, count)

        outputs = Outputs(forwards, progress, term_key, discriminate, classify, extras)
        metrics = {name: _evaluate(name, term, outputs) for name, term in method.terms.items()}
        loss = jnp.float32(0)
        for name, term in method.terms.items():
            if term.weight:
                loss += term.weight * term.schedule(progress) * metrics[name]
        return loss, (metrics | {"loss": loss}, statistics)

    def _forward(
        self, weights: Weights, key: Array, batch: Batch, training: bool
    ) -> tuple[dict[str, Forward], Weights]:
        """All batches in one pass, so that they share their batch-norm statistics."""
        inputs = jnp.concatenate([examples.inputs for examples in batch.values()])
        share = self.share(len(inputs))
        mode = share if training else None
        features = share.take(inputs)
        statistics: Weights = {}
        if not self.frozen_trunk:
            trunk_mode = None if self.freeze_batch_norm else mode
            features, statistics = self.network.embed(weights, features, trunk_mode)
        samples, head_statistics = self.network.sample(
            weights, features, key, self.method.samples, mode
        )
        ends = list(itertools.accumulate(len(examples.inputs) for examples in batch.values()))
        parts = zip(
            jnp.split(share.gather(samples.features), ends[:-1]),
            jnp.split(share.gather(samples.logits, axis=1), ends[:-1], axis=1),
            (examples.labels for examples in batch.values()),
            strict=True,
        )
        forwards = {name: Forward(*part) for name, part in zip(batch, parts, strict=True)}
        return forwards, statistics | head_statistics


def _evaluate(name: str, term: Term, outputs: Outputs) -> Array:
    """The term's mean. This runs while tracing, so a faulty term is named before training."""
    try:
        values = jnp.asarray(term.fn(outputs), jnp.float32)
        factor = jnp.asarray(term.schedule(outputs.progress), jnp.float32)
    except Exception as error:
        raise UserError(f"The loss term {name!r} failed: {error}. Fix or remove it.") from error
    sizes = [len(forward.features) for forward in outputs.batches.values()]
    if values.shape not in [(), (sum(sizes),), *((size,) for size in sizes)]:
        raise UserError(
            f"The loss term {name!r} returned shape {values.shape}. "
            f"It must return a scalar, or one value for each example, such as ({sizes[-1]},)."
        )
    if factor.shape:
        raise UserError(f"The schedule of the loss term {name!r} must return a scalar.")
    return values.mean()
