"""Losses on unlabelled predictions."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from bum_jax.uncertainty import shannon_entropy


def prediction_entropy(logits: Array) -> Array:
    """Entropy of each prediction in nats: [B, K] to [B]."""
    chex.assert_rank(logits, 2)
    return shannon_entropy(jax.nn.softmax(logits))


def information_maximization(logits: Array, shares: Array | None = None) -> Array:
    """Mean entropy minus entropy of the mean: [B, K] to a scalar (Liang et al. 2020, Eq. 3).

    It is lowest when each prediction is confident and the classes are predicted equally often.

    Args:
        shares: [K] class shares to aim for instead. The second part then becomes the
            cross-entropy of the mean prediction against them.
    """
    mean = jax.nn.softmax(logits).mean(0)
    imbalance = -shannon_entropy(mean) if shares is None else -shares @ jnp.log(mean + 1e-8)
    return prediction_entropy(logits).mean() + imbalance
