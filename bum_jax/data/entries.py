"""From the rows of a list or CSV to a data set: finding the images and naming the classes."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bum_jax.data.catalog.files import data_dir
from bum_jax.data.dataset import Dataset
from bum_jax.data.labels import listing
from bum_jax.data.stores import FileStore, MixedStore, Store
from bum_jax.data.tables import Entries
from bum_jax.errors import UserError

_REFERENCE = re.compile(r"(.+)#(\d{1,18})", re.DOTALL)
_PROBES = 32  # entries tried against each folder that the paths might start from

Opener = Callable[[str], Dataset | None]


def from_entries(name: str, entries: Entries, folder: Path, open_set: Opener) -> Dataset:
    """The data set that a file in `folder` lists. `open_set` opens the X of a row `X#17`."""
    references = [_REFERENCE.fullmatch(path) for path in entries.paths]
    written = [path for path, found in zip(entries.paths, references, strict=True) if not found]
    store: Store = FileStore(_locate(name, written, folder))
    if any(references):
        store = MixedStore(list(_picks(name, references, store, folder, open_set)))
    names = _folder_names(entries) if entries.is_list else {}
    labels = [None if label is None else names.get(label, label) for label in entries.labels]
    numbering = {class_name: int(number) for number, class_name in names.items()}
    return replace(Dataset.of(name, store, labels), numbering=numbering)


def _folder_names(entries: Entries) -> dict[str, str]:
    """{label: parent folder} if labels are numbers that pair one to one with folders, else {}."""
    pairs = {
        (label, ["", *re.split(r"[/\\]+", path)][-2])
        for path, label in zip(entries.paths, entries.labels, strict=True)
        if label is not None
    }
    names = dict(sorted(pairs))
    numbered = all(re.fullmatch(r"\d{1,9}", n) and name.strip(".") for n, name in pairs)
    return names if numbered and len(pairs) == len(names) == len(set(names.values())) else {}


class _Reading(NamedTuple):
    """One way to turn a listed path into a path that opens from the working directory."""

    prefix: str
    backslashes: bool = False  # written on Windows
    cut: int = 0  # leading parts of an absolute path to drop

    def __call__(self, path: str) -> str:
        path = path.replace("\\", "/") if self.backslashes else path
        path = path.split("/", self.cut)[-1]
        is_absolute = path.startswith("/") or path[1:3] in (":/", ":\\")
        start = "" if is_absolute else self.prefix
        if path.isascii():
            return start + path
        # macOS spells "é" in file names as two code points, and keyboards as one.
        spellings = (path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD")))
        return start + next((s for s in spellings if _is_file(start + s)), path)


def _locate(name: str, paths: list[str], folder: Path) -> list[str]:
    """The paths under the one reading that finds most of a sample of them."""
    if not paths:
        return []
    probes = paths[:: math.ceil(len(paths) / _PROBES)]
    best, most = None, 0
    for reading in _readings(folder, probes[0]):
        found = sum(_is_file(reading(path)) for path in probes)
        if found > most:
            best, most = reading, found
        if most == len(probes):
            break
    if best is None:
        raise UserError(
            f"Cannot find the images that {name} lists, such as {listing(map(repr, paths[:3]))}. "
            f"Write paths that start from {folder.absolute()}, from the working directory or "
            "from a data set's folder in $BUM_DATA_DIR."
        )
    return [best(path) for path in paths]


def _readings(folder: Path, example: str) -> Iterator[_Reading]:
    """The ways to read a listed path, most literal first."""
    bases = [folder, Path(), folder / "images", folder / ".."]
    if (root := data_dir()) and root.is_dir():
        bases += [root, *sorted(child for child in root.iterdir() if child.is_dir())]
    prefixes = ["" if base == Path() else f"{base.as_posix()}/" for base in bases]
    yield from (
        _Reading(prefix, backslashes) for prefix in prefixes for backslashes in (False, True)
    )
    # Published lists keep their author's absolute paths. Domain, class and file name must remain.
    if example.startswith("/"):
        kept = 4 if example.split("/")[-3:-2] == ["images"] else 3
        cuts = range(1, example.count("/") + 2 - kept)
        yield from (_Reading(prefix, cut=cut) for cut in cuts for prefix in prefixes)


def _is_file(path: str) -> bool:
    try:
        return Path(path).is_file()
    except OSError:  # a name too long, or a folder that we may not enter
        return False


def _picks(
    name: str,
    references: Sequence[re.Match[str] | None],
    files: Store,
    folder: Path,
    open_set: Opener,
) -> Iterator[tuple[Store, int]]:
    sets: dict[str, Dataset | None] = {}
    next_file = 0
    for reference in references:
        if reference is None:
            yield files, next_file
            next_file += 1
            continue
        spec, row = reference[1], int(reference[2])
        if spec not in sets:
            beside = str(folder / spec)
            sets[spec] = open_set(beside if _is_file(beside) else spec)
        dataset = sets[spec]
        if dataset is None:
            raise UserError(
                f"{name} lists {reference[0]!r}, but rows can only point into an .npz, an .npy or "
                "a catalog set. Save arrays to an .npz and list that."
            )
        if row >= len(dataset):
            raise UserError(f"{name} lists {reference[0]}, but {spec} has {len(dataset)} images.")
        yield dataset.store, int(dataset.rows[row])
