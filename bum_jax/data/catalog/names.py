"""Resolving `mnist:train`, `office31/webcam:labeled3` and `tfds:NAME:SPLIT`."""

import difflib

from bum_jax.data.arrays import from_arrays
from bum_jax.data.catalog.digits import DIGIT_SETS, SPLITS, load_digits
from bum_jax.data.catalog.photos import LISTS, PHOTO_SETS, open_photos
from bum_jax.data.dataset import Dataset
from bum_jax.errors import UserError

_DIGIT_NAMES = {f"{name}:{split}": (name, split) for name in DIGIT_SETS for split in SPLITS}
_PHOTO_NAMES = {
    f"{name}/{domain}" + (f":{part}" if part else ""): (name, domain, part)
    for name, photos in PHOTO_SETS.items()
    for domain in photos.downloads
    for part in (None, *LISTS)
}


def is_catalog_name(spec: str) -> bool:
    return spec in _DIGIT_NAMES or spec in _PHOTO_NAMES or spec.startswith("tfds:")


def open_catalog(spec: str, labelled: bool = True) -> Dataset:
    if spec in _DIGIT_NAMES:
        return from_arrays(spec, *load_digits(*_DIGIT_NAMES[spec]))
    if spec in _PHOTO_NAMES:
        return open_photos(spec, *_PHOTO_NAMES[spec])
    if spec.startswith("tfds:"):
        try:
            from bum_jax.data.catalog.tfds_source import open_tfds
        except ImportError as error:
            raise UserError(f"{spec} needs tensorflow-datasets ({error}). Install it.") from error
        return open_tfds(spec, labelled)
    near = difflib.get_close_matches(spec.lower(), [*_DIGIT_NAMES, *_PHOTO_NAMES], n=3, cutoff=0.6)
    hint = f"Did you mean {' or '.join(near)}?" if near else "Check the path."
    raise UserError(f"{spec} is not a file, a folder or a catalog name. {hint}")
