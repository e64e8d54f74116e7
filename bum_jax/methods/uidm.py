"""UIDM: source-free adaptation by uncertainty-guided mixup (Ma et al. 2021, Algorithm 1)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from bum_jax import losses
from bum_jax.losses import schedules
from bum_jax.methods.base import (
    Batch,
    Examples,
    Method,
    Outputs,
    Problem,
    Stream,
    Term,
)
from bum_jax.methods.selection import select
from bum_jax.methods.source_only import labeled_stream
from bum_jax.models.weights import is_classifier


class Mixing(NamedTuple):
    """One step's draw of λ, and the labels of the trusted groups."""

    hybrid_ratio: Array
    self_ratio: Array
    trusted_labels: list[Array]


def _hybrid(trusted: list[Array], rest: Array, ratio: Array) -> Array:
    """Eq. 6, for inputs and labels alike."""
    joined = jnp.concatenate(trusted)
    return losses.mixup(joined, rest[: len(joined)], ratio[: len(joined)])


def _within(groups: list[Array], ratio: Array) -> Array:
    """Eq. 7. Batches are in random order, so each example's neighbour is a random partner."""
    joined = jnp.concatenate(groups)
    partners = jnp.concatenate([jnp.roll(group, 1, axis=0) for group in groups])
    return losses.mixup(joined, partners, ratio[: len(joined)])


def uidm(config: ConfigDict, problem: Problem) -> Method:
    settings, size = config.uidm, config.batch_size
    trusted = labeled_stream(config, problem)
    if settings.selection:
        trusted["selected"] = Stream("target", size - sum(s.size for s in trusted.values()))

    def as_probabilities(labels: Array | None) -> Array:
        assert labels is not None
        return jax.nn.one_hot(labels, problem.classes) if labels.ndim == 1 else labels

    def compose(key: Array, batch: Batch) -> tuple[Batch, Mixing]:
        ratios = losses.mixup_ratios(key, settings.beta_a, settings.beta_b, 3 * size)
        if settings.ratio is not None:
            ratios = jnp.full_like(ratios, settings.ratio)
        mixing = Mixing(
            hybrid_ratio=ratios[:size] if settings.hybrid_mixup else jnp.ones(size),
            self_ratio=ratios[size:],
            trusted_labels=[as_probabilities(batch[name].labels) for name in trusted],
        )
        inputs, rest = [batch[name].inputs for name in trusted], batch["target"].inputs
        mixed = {"target": batch["target"]}
        if trusted:
            mixed["hybrid"] = Examples(_hybrid(inputs, rest, mixing.hybrid_ratio))
        if settings.self_mixup:
            mixed["self"] = Examples(_within([*inputs, rest], mixing.self_ratio))
        return mixed, mixing

    def guesses(outputs: Outputs) -> Array:
        if settings.soft_labels:
            return as_probabilities(outputs.target.labels)
        probabilities = jax.nn.softmax(jax.lax.stop_gradient(outputs.target.logits[0]))
        return losses.sharpen(probabilities, settings.sharpen)

    def hybrid_loss(outputs: Outputs) -> Array:
        mixing = outputs.extras
        labels = _hybrid(mixing.trusted_labels, guesses(outputs), mixing.hybrid_ratio)
        return losses.cross_entropy(outputs["hybrid"].logits, labels)

    def self_loss(outputs: Outputs) -> Array:
        mixing = outputs.extras
        labels = _within([*mixing.trusted_labels, guesses(outputs)], mixing.self_ratio)
        return losses.squared_error(outputs["self"].logits[0], labels)

    def entropy_loss(outputs: Outputs) -> Array:
        _, logits, labels = outputs.target
        estimated = settings.class_shares == "estimated"
        shares = as_probabilities(labels).mean(0) if estimated else None
        return losses.information_maximization(logits[0], shares)

    terms = {"entropy_loss": Term(entropy_loss, settings.entropy_weight)}
    if trusted:
        terms["hybrid_loss"] = Term(hybrid_loss)
    if settings.self_mixup:
        terms["self_loss"] = Term(self_loss, settings.alpha, schedules.exponential_ramp)
    return Method(
        streams=trusted | {"target": Stream("target", size)},
        terms=terms,
        trains=lambda name: not is_classifier(name),
        compose=compose,
        refresh=functools.partial(select, settings, problem),
    )
