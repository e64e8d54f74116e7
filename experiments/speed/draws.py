"""The random numbers that our programs draw, so that a peer can be checked on the same ones."""

import jax
import numpy as np
from jax import Array

from bum_jax.models.head import dropout_mask
from bum_jax.models.share import Share


def kept_units(
    key: Array, samples: int, width: int, rows: int | None = None, layer: int | None = None
) -> np.ndarray:
    """uint8 [T, rows, width] masks before a dense layer, or by default before the classifier."""

    def mask(key: Array) -> Array:
        key = key if layer is None else jax.random.fold_in(key, layer)
        return dropout_mask(key, width, 0.5, Share(rows) if rows else None) > 0

    return np.array(jax.jit(jax.vmap(mask))(jax.random.split(key, samples)), np.uint8)
