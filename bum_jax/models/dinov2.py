"""The DINOv2 vision transformer (Oquab et al. 2024)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bum_jax.errors import UserError
from bum_jax.models.batch_norm import BatchMean

PATCH = 14
_TRAINED_GRID = 37  # The position embedding covers 518 pixels a side.
_HEAD_WIDTH = 64


class Block(nn.Module):
    """Attention, then an MLP, each added to the float32 tokens [B, N, D]."""

    dtype: DTypeLike
    class_token_only: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]

        def dense(name: str, inputs: Array, features: int = width) -> Array:
            return nn.Dense(features, dtype=self.dtype, name=name)(inputs)

        def heads(name: str, inputs: Array) -> Array:
            return dense(name, inputs).reshape(*inputs.shape[:2], -1, _HEAD_WIDTH)

        y = nn.LayerNorm(name="norm1")(x)
        key, value = heads("key", y), heads("value", y)
        if self.class_token_only:
            x, y = x[:, :1], y[:, :1]
        y = jax.nn.dot_product_attention(heads("query", y), key, value).reshape(x.shape)
        x += self.param("ls1", nn.initializers.ones, (width,)) * dense("proj", y)

        y = nn.gelu(dense("fc1", nn.LayerNorm(name="norm2")(x), 4 * width), approximate=False)
        return x + self.param("ls2", nn.initializers.ones, (width,)) * dense("fc2", y)


class DINOv2(nn.Module):
    """Maps images, with sides a multiple of 14, to the normalised class token."""

    width: int = 384
    depth: int = 12
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array, batch_mean: BatchMean | None = None) -> Array:
        count, height, breadth, _ = x.shape
        if height % PATCH or breadth % PATCH:
            raise UserError(
                f"DINOv2 cannot cut {height}×{breadth} images into {PATCH}-pixel patches. "
                f"Use an image size that is a multiple of {PATCH}, such as 224."
            )
        rows, columns = height // PATCH, breadth // PATCH
        small = nn.initializers.normal(0.02)
        class_token = self.param("cls_token", small, (1, 1, self.width))
        positions = self.param("pos_embed", small, (1, 1 + _TRAINED_GRID**2, self.width))

        patches = x.reshape(count, rows, PATCH, columns, PATCH, -1).swapaxes(2, 3)
        x = nn.DenseGeneral(self.width, (-3, -2, -1), dtype=self.dtype, name="patch_embed")(patches)
        grid = positions[0, 1:].reshape(_TRAINED_GRID, _TRAINED_GRID, -1)
        x += jnp.einsum("hwd,ih,jw->ijd", grid, _bicubic(rows), _bicubic(columns))
        first = jnp.broadcast_to(class_token + positions[:, :1], (count, 1, self.width))
        x = jnp.concatenate([first, x.reshape(count, -1, self.width)], axis=1)

        for index in range(self.depth):
            x = Block(self.dtype, index == self.depth - 1, name=f"blocks_{index}")(x)
        return nn.LayerNorm(name="norm")(x[:, 0])


def _bicubic(length: int) -> np.ndarray:
    """[length, 37] weights of PyTorch's bicubic resize; `jax.image` uses another cubic."""
    centres = (np.arange(length) + 0.5) * _TRAINED_GRID / length - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    gap, a = np.abs(taps - centres[:, None]), -0.75
    near, far = ((a + 2) * gap - (a + 3)) * gap**2 + 1, a * (((gap - 5) * gap + 8) * gap - 4)
    sources = np.eye(_TRAINED_GRID)[taps.clip(0, _TRAINED_GRID - 1)]
    return np.einsum("lt,lts->ls", np.where(gap <= 1, near, far), sources).astype(np.float32)
