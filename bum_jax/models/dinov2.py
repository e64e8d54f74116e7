"""The DINOv2 vision transformer (Oquab et al. 2024)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bum_jax.errors import UserError
from bum_jax.models.batch_norm import BatchMean
from bum_jax.models.mixed_matmul import mixed_matmul

PATCH = 14
_TRAINED_GRID = 37  # The position embedding covers 518 pixels a side.
_HEAD_WIDTH = 64


Affine = tuple[Array, Array]  # kernel, bias


def _affine(x: Array, layer: Affine) -> Array:
    """A product in the kernel's dtype, accumulated in float32."""
    kernel, bias = layer
    return mixed_matmul(x.astype(kernel.dtype), kernel) + bias


def _attend(askers: Array, tokens: Array, query: Affine, key: Affine, value: Affine) -> Array:
    def heads(x: Array, layer: Affine) -> Array:
        return _affine(x, layer).astype(x.dtype).reshape(*x.shape[:2], -1, _HEAD_WIDTH)

    mixed = jax.nn.dot_product_attention(
        heads(askers, query), heads(tokens, key), heads(tokens, value)
    )
    return mixed.reshape(askers.shape)


def _attend_by_head(
    askers: Array, tokens: Array, query: Affine, key: Affine, value: Affine
) -> Array:
    """`_attend` without transposing activations, so that the CPU runs each head as one kernel."""

    def project(x: Array, layer: Affine, start: int) -> Array:
        kernel, bias = (part[..., start : start + _HEAD_WIDTH] for part in layer)
        return _affine(x, (kernel, bias)).astype(x.dtype)

    heads = []
    for start in range(0, tokens.shape[-1], _HEAD_WIDTH):
        queries = project(askers, query, start) * _HEAD_WIDTH**-0.5
        keys, values = project(tokens, key, start), project(tokens, value, start)
        scores = jnp.einsum("bqd,bkd->bqk", queries, keys, preferred_element_type=jnp.float32)
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
        mixed = jnp.matmul(weights.astype(values.dtype), values, preferred_element_type=jnp.float32)
        heads.append((mixed / weights.sum(-1, keepdims=True)).astype(tokens.dtype))
    return jnp.concatenate(heads, axis=-1)


class AffineParams(nn.Module):
    """A dense layer's kernel, cast to `dtype`, and its bias."""

    dtype: DTypeLike

    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> Affine:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (inputs, outputs))
        return kernel.astype(self.dtype), self.param("bias", nn.initializers.zeros, (outputs,))


class Block(nn.Module):
    """Attention, then an MLP, each added to the float32 tokens [B, N, D]."""

    dtype: DTypeLike
    class_token_only: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]

        def layer(name: str, inputs: int = width, outputs: int = width) -> Affine:
            return AffineParams(self.dtype, name=name)(inputs, outputs)

        askers = tokens = nn.LayerNorm(name="norm1")(x).astype(self.dtype)
        if self.class_token_only:
            x, askers = x[:, :1], tokens[:, :1]
        projections = map(layer, ("query", "key", "value"))
        y = jax.lax.platform_dependent(
            askers, tokens, *projections, cpu=_attend_by_head, default=_attend
        )
        x += self.param("ls1", nn.initializers.ones, (width,)) * _affine(y, layer("proj"))

        y = _affine(nn.LayerNorm(name="norm2")(x), layer("fc1", outputs=4 * width))
        y *= 0.5 + 0.5 * jax.lax.erf(y * 0.5**0.5)  # The exact GELU; nn.gelu's erfc is slower.
        return x + self.param("ls2", nn.initializers.ones, (width,)) * _affine(
            y, layer("fc2", inputs=4 * width)
        )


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
