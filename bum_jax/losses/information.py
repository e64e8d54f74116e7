"""Losses on unlabelled predictions."""

import chex
import jax
from jax import Array

from bum_jax.uncertainty import shannon_entropy


def prediction_entropy(logits: Array) -> Array:
    """Entropy of each prediction in nats: [B, K] to [B]."""
    chex.assert_rank(logits, 2)
    return shannon_entropy(jax.nn.softmax(logits))


def information_maximization(logits: Array) -> Array:
    """Mean entropy minus entropy of the mean: [B, K] to a scalar (Liang et al. 2020, Eq. 3).

    It is lowest when each prediction is confident and the classes are predicted equally often.
    """
    return prediction_entropy(logits).mean() - shannon_entropy(jax.nn.softmax(logits).mean(0))
