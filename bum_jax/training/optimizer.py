"""The optimiser, with a learning rate for each group of layers."""

from collections.abc import Callable
from typing import Any

import optax
from jax import Array
from ml_collections import ConfigDict

from bum_jax.losses.schedules import SCHEDULES
from bum_jax.models.weights import Weights


def make_optimizer(
    settings: ConfigDict, is_pretrained: Callable[[str], bool]
) -> optax.GradientTransformationExtraArgs:
    """An optimiser for flat weights, whose `update` takes the training `progress`."""

    def descend(
        updates: Weights, state: optax.OptState, params: Any = None, *, progress: Array
    ) -> tuple[Weights, optax.OptState]:
        rate = -settings.learning_rate * SCHEDULES[settings.schedule](progress)
        return {
            name: update * (rate * settings.pretrained_rate if is_pretrained(name) else rate)
            for name, update in updates.items()
        }, state

    return optax.chain(
        optax.add_decayed_weights(settings.weight_decay),
        optax.scale_by_adam(b1=settings.momentum)
        if settings.name == "adam"
        else optax.trace(settings.momentum, nesterov=True),
        optax.GradientTransformationExtraArgs(optax.init_empty_state, descend),  # type: ignore[arg-type]
    )
