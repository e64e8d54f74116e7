"""Losses between predictions and labels."""

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array


def cross_entropy(
    logits: Array, labels: Array, temperature: float = 1.0, smoothing: float = 0.0
) -> Array:
    """−Σ y log softmax(logits / τ) per example (Wen et al. 2019, Eq. 10; Ma et al. 2021, Eq. 1).

    Args:
        logits: [B, K], or [T, B, K] to average the loss over dropout samples (Eq. 2).
        labels: [B] class numbers or [B, K] probabilities.
        smoothing: the share of each label that is spread over all classes.

    >>> round(float(cross_entropy(jnp.zeros((1, 2)), jnp.array([0]))[0]), 4)
    0.6931
    """
    chex.assert_rank([logits, labels], [{2, 3}, {1, 2}])
    if labels.ndim == 1:
        labels = jax.nn.one_hot(labels, logits.shape[-1])
    chex.assert_shape(labels, logits.shape[-2:])
    losses = optax.softmax_cross_entropy(
        logits / temperature, jnp.broadcast_to(optax.smooth_labels(labels, smoothing), logits.shape)
    )
    return losses.mean(0) if logits.ndim == 3 else losses


def squared_error(logits: Array, labels: Array) -> Array:
    """(y − softmax(logits))² averaged over classes: [B, K] to [B] (Ma et al. 2021, Eq. 8)."""
    chex.assert_rank(logits, 2)
    chex.assert_equal_shape([logits, labels])
    return jnp.square(labels - jax.nn.softmax(logits)).mean(-1)


def sharpen(probabilities: Array, temperature: float) -> Array:
    """p^(1/τ), renormalised over the last axis (Berthelot et al. 2019, Eq. 7)."""
    return jax.nn.softmax(jnp.log(probabilities) / temperature)
