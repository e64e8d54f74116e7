"""From any ordinary image to 8-bit grey or RGB pixels of one size."""

from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from bum_jax.errors import UserError

MAX_PIXELS = 120_000_000
# Pillow picks a decoder by content, and some of its others (EPS) start outside programs.
_DECODERS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_ROUNDING = 1e-3  # how far float arithmetic may have pushed a pixel out of its range


@dataclass(frozen=True)
class ImageFormat:
    """What a model takes: the whole image resized to size × size, with 1 or 3 channels."""

    size: int
    channels: int
    full_decode: bool = False  # never read a large JPEG at a reduced scale

    def __post_init__(self) -> None:
        if self.size < 1 or self.channels not in (1, 3):
            raise UserError(f"{self} is impossible: use a positive size and 1 or 3 channels.")


def decode(file: IO[bytes], size: int | None) -> Image.Image:
    """Decodes a file. A large JPEG is read at a reduced scale that still oversamples `size`."""
    image = Image.open(file, formats=_DECODERS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if size is not None:
        image.draft(None, (2 * size, 2 * size))
    image.load()
    return as_displayed(image)


def as_displayed(image: Image.Image) -> Image.Image:
    """The image as a viewer shows it: upright, 8-bit grey or RGB, transparency over white."""
    if image.getexif():
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        image = Image.fromarray(to_uint8(np.asarray(image)[None])[0])
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def fit(image: Image.Image, format: ImageFormat) -> np.ndarray:
    """A grey or RGB image as uint8 [size, size, channels], by antialiased bilinear resizing."""
    if format.channels == 1 and image.mode != "L":
        image = image.convert("L")
    # Each pass rounds, and which comes first depends on Pillow's version unless we choose.
    image = image.resize((format.size, image.height), Image.Resampling.BILINEAR)
    resized = np.asarray(image.resize((format.size, format.size), Image.Resampling.BILINEAR))
    return np.broadcast_to(np.atleast_3d(resized), (format.size, format.size, format.channels))


def to_uint8(images: np.ndarray) -> np.ndarray:
    """[N, ...] pixels as uint8. An image gets the same values in any batch that is accepted."""
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind not in "biuf":
        raise UserError(f"pixels must be numbers, not {images.dtype}.")
    scale = _scale(images)
    converted = np.empty(images.shape, np.uint8)
    step = max(1, 2**22 // images[0].size)  # keeps the float temporaries small
    for start in range(0, len(images), step):
        block = images[start : start + step].astype(np.float32)
        converted[start : start + step] = np.rint(block * scale).clip(0, 255)
    return converted


def _scale(images: np.ndarray) -> float:
    """The factor that takes the pixels to 0..255."""
    peaks = images.max(axis=tuple(range(1, images.ndim))).astype(np.float64)
    low, high = float(images.min()), float(peaks.max())
    fix = "Convert the images to uint8 in 0..255, without mean or variance normalisation."
    if not np.isfinite([low, high]).all():
        raise UserError("some pixels are NaN or infinite. Replace them.")
    if images.dtype == bool:
        return 255
    if images.dtype == np.uint16:
        if 0 < high <= 255:
            raise UserError(f"uint16 pixels that stop at {high:g} may be 8-bit or 16-bit. {fix}")
        return 1 / 257
    if low < -_ROUNDING or high > 255 + _ROUNDING:
        raise UserError(f"pixels run from {low:g} to {high:g}, outside 0..1 and 0..255. {fix}")
    if images.dtype.kind != "f":
        return 1
    if high <= 1 + _ROUNDING:
        return 255
    # Read as 0..255 these would be black; alone or unclipped, they would pass for 0..1.
    dim = np.flatnonzero((peaks > 0) & (peaks < 2))
    if len(dim):
        raise UserError(
            f"cannot tell whether pixels are in 0..1 or 0..255: image {dim[0]} peaks at "
            f"{peaks[dim[0]]:g} and the brightest at {high:g}. {fix}"
        )
    return 1
