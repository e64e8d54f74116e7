import jax
import numpy as np
import pytest
from PIL import Image

from bum_jax.data.pixels import ImageFormat, fit
from bum_jax.data.resizing import MAX_SIDE, fit_batch


@pytest.mark.parametrize(
    ("shape", "size", "channels"),
    [
        ((28, 28, 3), 28, 1),
        ((16, 1, 1), 28, 3),
        ((56, 14, 1), 28, 1),  # exact ratios give ties in the rounding
        ((300, 457, 3), 224, 3),
        ((2, MAX_SIDE, 1), 8, 1),
    ],
)
def test_pixels_are_pillows(shape, size, channels):
    images = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    format = ImageFormat(size, channels)
    expected = [fit(Image.fromarray(x[..., 0] if shape[2] == 1 else x), format) for x in images]
    np.testing.assert_array_equal(jax.jit(fit_batch, static_argnums=1)(images, format), expected)
