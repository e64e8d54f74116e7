"""Resolving `mnist:train`, `office31/webcam:labeled3` and `tfds:NAME:SPLIT`."""

import difflib

from bum_jax.data.arrays import from_arrays
from bum_jax.data.catalog.digits import DIGIT_SETS, SPLITS, load_digits
from bum_jax.data.dataset import Dataset
from bum_jax.errors import UserError

NAMES = [f"{name}:{split}" for name in DIGIT_SETS for split in SPLITS]


def is_catalog_name(spec: str) -> bool:
    return spec in NAMES


def open_catalog(spec: str) -> Dataset:
    if spec not in NAMES:
        near = difflib.get_close_matches(spec.lower(), NAMES, n=1)
        hint = f"Did you mean {near[0]}?" if near else "Check the path."
        raise UserError(f"{spec} is not a file, a folder or a catalog name. {hint}")
    return from_arrays(spec, *load_digits(*spec.split(":")))
