"""Where a data set's pixels live: an array, files, PIL images, or rows of other stores."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from bum_jax.data import pixels
from bum_jax.data.pixels import ImageFormat
from bum_jax.data.threads import map_range
from bum_jax.errors import UserError


class Store(ABC):
    """Numbered images. Methods are called from several threads."""

    name: str

    def id(self, row: int) -> str:
        return f"{self.name}#{row}"

    @abstractmethod
    def image(self, row: int, size: int | None) -> Image.Image:
        """One grey or RGB image, perhaps already reduced towards `size`."""

    def digest(self, row: int) -> bytes:
        return _digest_pixels(np.asarray(self.image(row, None)))

    def digests(self, rows: np.ndarray) -> list[bytes]:
        return map_range(lambda i: self.digest(rows[i]), len(rows))

    def load(self, rows: np.ndarray, format: ImageFormat) -> np.ndarray:
        batch = np.empty((len(rows), format.size, format.size, format.channels), np.uint8)

        def fill(i: int) -> None:
            image = self.read(rows[i], None if format.full_decode else format.size)
            batch[i] = pixels.fit(image, format)

        map_range(fill, len(rows))
        return batch

    def read(self, row: int, size: int | None) -> Image.Image:
        """`image`, with any failure named for the user."""
        try:
            return self.image(row, size)
        except MemoryError:
            raise
        except Exception as error:  # decoders raise many kinds on damaged input
            raise self.unreadable(row, error) from error

    def unreadable(self, row: int, error: Exception) -> "UnreadableImage":
        return UnreadableImage(f"{self.id(row)}: {_reason(error)}")

    def faults(self, rows: np.ndarray) -> list[str]:
        """One line for each image that cannot be read."""

        def fault(i: int) -> str | None:
            try:
                self.read(rows[i], 1)
            except UnreadableImage as error:
                return error.fault
            return None

        return [line for line in map_range(fault, len(rows)) if line]


class UnreadableImage(UserError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"Cannot read {fault}. Replace or remove it.")
        self.fault = fault


class ArrayStore(Store):
    """uint8 [N, H, W, C] with 1, 3 or 4 channels."""

    def __init__(self, name: str, images: np.ndarray) -> None:
        self.name = name
        self.images = images

    def image(self, row: int, size: int | None) -> Image.Image:
        array = self.images[row]
        image = Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array)
        return pixels.as_displayed(image) if array.shape[-1] == 4 else image

    def digest(self, row: int) -> bytes:
        return _digest_pixels(self.images[row])

    def digests(self, rows: np.ndarray) -> list[bytes]:
        return [self.digest(row) for row in rows.tolist()]

    def load(self, rows: np.ndarray, format: ImageFormat) -> np.ndarray:
        height, width, channels = self.images.shape[1:]
        if height == width == format.size and channels in (1, format.channels):
            batch = np.ascontiguousarray(self.images[rows])
            return batch if channels == format.channels else batch.repeat(3, axis=-1)
        return super().load(rows, format)

    def faults(self, rows: np.ndarray) -> list[str]:
        return []


class FileStore(Store):
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        self._folder = Path.cwd()  # so that a later chdir changes nothing
        self._digests: dict[int, bytes] = {}
        self._readable: set[int] = set()

    def id(self, row: int) -> str:
        return self.paths[row]

    def image(self, row: int, size: int | None) -> Image.Image:
        with (self._folder / self.paths[row]).open("rb") as file:
            return pixels.decode(file, size)

    def digest(self, row: int) -> bytes:
        if row not in self._digests:
            try:
                with (self._folder / self.paths[row]).open("rb") as file:
                    self._digests[row] = hashlib.file_digest(file, "sha256").digest()
            except OSError as error:
                raise self.unreadable(row, error) from error
        return self._digests[row]

    def faults(self, rows: np.ndarray) -> list[str]:
        # Many runs on one opened data set, as in tuning, decode it for this only once.
        found = super().faults(np.array([r for r in rows.tolist() if r not in self._readable], int))
        if not found:
            self._readable.update(rows.tolist())
        return found


class PillowStore(Store):
    def __init__(self, name: str, images: Sequence[Image.Image]) -> None:
        self.name = name
        self.images: list[Image.Image] = []
        # Decoded here, because a lazily opened image is not safe to share between threads.
        for row, image in enumerate(images):
            try:
                image.load()
                self.images.append(pixels.as_displayed(image))
            except (OSError, ValueError) as error:
                raise self.unreadable(row, error) from error

    def image(self, row: int, size: int | None) -> Image.Image:
        return self.images[row]


class MixedStore(Store):
    """Rows picked from other stores, as a CSV of `mnist:train#17` and the like describes."""

    def __init__(self, picks: Sequence[tuple[Store, int]]) -> None:
        self.picks = picks

    def id(self, row: int) -> str:
        store, index = self.picks[row]
        return store.id(index)

    def image(self, row: int, size: int | None) -> Image.Image:
        store, index = self.picks[row]
        return store.image(index, size)

    def digest(self, row: int) -> bytes:
        store, index = self.picks[row]
        return store.digest(index)


def _digest_pixels(image: np.ndarray) -> bytes:
    return hashlib.sha256(b"%dx%d:" % image.shape[:2] + image.tobytes()).digest()


def _reason(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"too large (over {pixels.MAX_PIXELS // 10**6} megapixels)"
    if isinstance(error, UnidentifiedImageError):
        return "not a JPEG, PNG, WebP, BMP, TIFF, GIF, PPM or AVIF image"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return str(error).rstrip(".") or type(error).__name__
