"""`pixels.fit` in JAX, bit for bit, for images whose size is known only when they arrive.

Pillow resizes in fixed point, and `fit` has it change the width first, rounding to uint8 after each
pass. Doing the same in int32 gives an exported model the very pixels that `predict` sees.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bum_jax.data.pixels import ImageFormat

MAX_SIDE = 16384  # keeps the arithmetic within int32
_BITS = 22  # of Pillow's filter coefficients
_LUMA = (19595, 38470, 7471)  # ITU-R 601, in units of 2⁻¹⁶


def fit_batch(images: Array, format: ImageFormat) -> Array:
    """uint8 [B, H, W, 1 or 3] as uint8 [B, size, size, channels]. Any axis may be symbolic."""
    images = jnp.take(images, jnp.arange(3), axis=-1, mode="clip")  # grey becomes RGB
    if format.channels == 1:
        luma = (images.astype(jnp.int32) * jnp.array(_LUMA, jnp.int32)).sum(-1, keepdims=True)
        images = _round(luma, 16)
    return _resize(_resize(images, 2, format.size), 1, format.size)


def _resize(images: Array, axis: int, size: int) -> Array:
    places, coefficients = _triangle_filter(images.shape[axis], size)
    taps = jnp.take(images, places, axis=axis, mode="clip").astype(jnp.int32)
    coefficients = jnp.expand_dims(coefficients, range(2, taps.ndim - axis))
    return _round((taps * coefficients).sum(axis + 1), _BITS)


def _triangle_filter(length: Any, size: int) -> tuple[Array, Array]:
    """The [size, taps] inputs that each output reads, and their fixed-point weights."""
    # In units of 1 / (2 size) of an input pixel, every position is a whole number.
    centres = (2 * jnp.arange(size)[:, None] + 1) * length
    reach = 2 * jnp.maximum(length, size)
    places = (centres - reach + size) // (2 * size) + jnp.arange(2 * (length // size) + 3)
    heights = jnp.maximum(reach - jnp.abs((2 * places + 1) * size - centres), 0)
    heights = jnp.where((places >= 0) & (places < length), heights, 0)
    return places, _fixed_point_ratio(heights, heights.sum(1, keepdims=True))


def _fixed_point_ratio(part: Array, whole: Array) -> Array:
    """round(2²² part / whole), by long division since the product would overflow."""
    quotient = jnp.zeros_like(part)
    for bits in (4, 4, 4, 4, 4, 3):  # one more than _BITS, to round by
        digit, part = jnp.divmod(part << bits, whole)
        quotient = (quotient << bits) + digit
    return (quotient + 1) >> 1


def _round(values: Array, bits: int) -> Array:
    return jnp.minimum((values + (1 << bits - 1)) >> bits, 255).astype(jnp.uint8)
