"""Pooling as PyTorch defines it."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from bum_jax.errors import UserError


def max_pool(x: Array, size: int, stride: int, padding: int = 0) -> Array:
    """The maximum of each square window of [B, H, W, C]."""
    if min(x.shape[1:3]) + 2 * padding < size:
        raise UserError("The images are too small for this backbone. Use a larger image size.")
    return nn.max_pool(x, (size, size), (stride, stride), [(padding, padding)] * 2)


def pool_and_flatten(x: Array, side: int) -> Array:
    """Averages [B, H, W, C] to a `side` × `side` grid, flattened in PyTorch's C, H, W order."""
    x = x.astype(jnp.float32)
    if x.shape[1:3] != (side, side):
        rows, columns = (_bin_weights(length, side) for length in x.shape[1:3])
        x = jnp.einsum("bhwc,ih,jw->bijc", x, rows, columns)
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1)


def _bin_weights(length: int, bins: int) -> np.ndarray:
    """[bins, length] weights of adaptive average pooling, whose bins may overlap."""
    weights = np.zeros((bins, length), np.float32)
    for index in range(bins):
        start, stop = index * length // bins, -(-(index + 1) * length // bins)
        weights[index, start:stop] = 1 / (stop - start)
    return weights
