"""One pure function per equation: arrays in, arrays out. They work with any model."""

from bum_jax.losses.adversarial import domain_loss, reverse_gradient
from bum_jax.losses.classification import cross_entropy, sharpen, squared_error
from bum_jax.losses.information import information_maximization, prediction_entropy
from bum_jax.losses.matching import certainty_weights, uncertainty_gap
from bum_jax.losses.mixup import mixup

__all__ = [
    "certainty_weights",
    "cross_entropy",
    "domain_loss",
    "information_maximization",
    "mixup",
    "prediction_entropy",
    "reverse_gradient",
    "sharpen",
    "squared_error",
    "uncertainty_gap",
]
