"""Colours and textures for grey images, so that a model trained on them can meet colour."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image, ImageDraw, ImageFilter

_SHEET = 8  # its side, in images
_DISCS = 12_000


@functools.cache
def _texture_sheet(side: int) -> np.ndarray:
    """Overlapping discs of all sizes, which have the edges and shading of photographs.

    This is the dead-leaves model (Lee et al. 2001): [S, S, 3] values from 0 to 1.
    """
    rng, size = np.random.default_rng(0), _SHEET * side
    sheet = Image.new("RGB", (size, size), "grey")
    pen = ImageDraw.Draw(sheet)
    radii = np.minimum(side / 20 * rng.random(_DISCS) ** -0.5, side)
    colours = 255 * (0.75 * rng.random((_DISCS, 1)) + 0.25 * rng.random((_DISCS, 3)))
    for centre, radius, colour in zip(size * rng.random((_DISCS, 2)), radii, colours, strict=True):
        pen.ellipse([*(centre - radius), *(centre + radius)], tuple(colour.astype(int)))
    return np.asarray(sheet.filter(ImageFilter.GaussianBlur(side / 50)), np.float32) / 255


def paint(image: Array, draws: Array, chance: float) -> Array:
    """Gives the black and the white of a grey [H, H, C] image a random colour each, and a texture.

    Args:
        draws: two uniform numbers.
    """
    side, _, channels = image.shape
    more = jax.random.uniform(jax.random.key((draws[1] * 2**30).astype(int)), (12,))
    top, left = (more[:2] * (_SHEET - 1) * side).astype(int)
    texture = jax.lax.dynamic_slice(_texture_sheet(side), (top, left, 0), image.shape)
    texture = 1.5 * more[2] ** 2 * (texture - 0.5)
    black = 0.6 * more[3] + 0.4 * more[4 : 4 + channels]
    white = (black + 0.1 + 0.5 * more[7] + 0.3 * more[8 : 8 + channels]) % 1
    ground, ink = black + texture, white + texture * (2 * more[11] - 1)
    painted = jnp.clip(255 * ground + image * (ink - ground), 0, 255)
    is_grey = jnp.abs(image - image[..., :1]).max() < 1
    return jnp.where((draws[0] < chance) & is_grey, painted, image)
