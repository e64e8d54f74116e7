"""BUM's uses of uncertainty: as a weight, and as a statistic to match."""

import chex
import jax
import jax.numpy as jnp
from jax import Array


def certainty_weights(uncertainty: Array, threshold: float) -> Array:
    """Weights that favour certain examples and drop the rest (Wen et al. 2019, Eq. 8).

    No gradient flows through them.

    Args:
        uncertainty: [B] values from one domain.
        threshold: examples above it get weight 0.
    """
    chex.assert_rank(uncertainty, 1)
    weights = len(uncertainty) * jax.nn.softmax(-uncertainty)
    return jax.lax.stop_gradient(jnp.where(uncertainty <= threshold, weights, 0.0))


def uncertainty_gap(source: Array, target: Array) -> Array:
    """L_u, the distance between two domains' mean uncertainties (Wen et al. 2019, Eq. 9).

    Args:
        source, target: [B] values each; the batches are unpaired and may differ in size.
    """
    chex.assert_rank([source, target], 1)
    return jnp.abs(source.mean() - target.mean())
