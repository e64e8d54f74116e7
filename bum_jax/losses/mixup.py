"""Interpolation between examples."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_QUANTILES = 4096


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


def mixup_ratios(key: Array, a: float, b: float, count: int) -> Array:
    """[count] draws of λ ~ Beta(a, b).

    They come from a table of quantiles: `jax.random.beta` takes seconds to compile.
    """
    from scipy.special import betaincinv

    quantiles = betaincinv(a, b, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    return jnp.asarray(quantiles, jnp.float32)[jax.random.bits(key, (count,)) % _QUANTILES]
