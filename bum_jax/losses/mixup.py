"""Interpolation between examples."""

import chex
import jax.numpy as jnp
from jax import Array


def mixup(first: Array, second: Array, ratio: Array) -> Array:
    """λ·first + (1 − λ)·second, for inputs and labels alike (Ma et al. 2021, Eq. 2).

    Args:
        first, second: [B, ...].
        ratio: [B] values of λ.
    """
    chex.assert_equal_shape([first, second])
    chex.assert_shape(ratio, first.shape[:1])
    ratio = jnp.expand_dims(ratio, tuple(range(1, first.ndim)))
    return ratio * first + (1 - ratio) * second
