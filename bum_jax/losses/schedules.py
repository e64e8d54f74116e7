"""Weights as functions of training progress, which runs from 0 to 1."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

Schedule = Callable[[Array], Array]


def constant(progress: Array) -> Array:
    """1 throughout."""
    return jnp.ones_like(progress)


def linear(progress: Array) -> Array:
    """From 0 to 1."""
    return progress


def ramp(progress: Array) -> Array:
    """2 / (1 + e^(−10p)) − 1: λ_adv of Wen et al. 2019, after Ganin et al. 2016."""
    return 2 / (1 + jnp.exp(-10 * progress)) - 1


def exponential_ramp(progress: Array) -> Array:
    """min(1, e^(2p) − 0.99), which scales UIDM's α."""
    return jnp.minimum(1.0, jnp.exp(2 * progress) - 0.99)


def cosine(progress: Array) -> Array:
    """Half a cosine, from 1 to 0."""
    return (1 + jnp.cos(jnp.pi * progress)) / 2


def inverse_decay(progress: Array) -> Array:
    """(1 + 10p)^−0.75, the learning-rate decay of Ganin et al. 2016."""
    return (1 + 10 * progress) ** -0.75


SCHEDULES: dict[str, Schedule] = {
    schedule.__name__: schedule
    for schedule in (constant, linear, ramp, exponential_ramp, cosine, inverse_decay)
}
