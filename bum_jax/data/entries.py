"""From the rows of a list or CSV to a data set: finding the images and naming the classes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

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
    names = folder_names(entries) if entries.is_list else {}
    labels = [None if label is None else names.get(label, label) for label in entries.labels]
    numbering = {class_name: int(number) for number, class_name in names.items()}
    return replace(Dataset.of(name, store, labels), numbering=numbering)


def folder_names(entries: Entries) -> dict[str, str]:
    """{label: parent folder} if labels are numbers that pair one to one with folders, else {}."""
    pairs = {
        (label, ["", *re.split(r"[/\\]+", path)][-2])
        for path, label in zip(entries.paths, entries.labels, strict=True)
        if label is not None
    }
    names = dict(sorted(pairs))
    numbered = all(re.fullmatch(r"\d{1,9}", n) and name.strip(".") for n, name in pairs)
    return names if numbered and len(pairs) == len(names) == len(set(names.values())) else {}


def _locate(name: str, paths: list[str], folder: Path) -> list[str]:
    """The paths as they open from the working directory. All start from the same folder."""
    if not paths:
        return []
    probes = paths[:: -(-len(paths) // _PROBES)]
    best, most = None, 0
    for rewrite in _readings(folder, probes[0]):
        found = sum(_is_file(rewrite(path)) for path in probes)
        if found > most:
            best, most = rewrite, found
        if most == len(probes):
            break
    if best is None:
        raise UserError(
            f"Cannot find the images that {name} lists, such as {listing(map(repr, paths[:3]))}. "
            f"Write paths that start from {folder.absolute()}, from the working directory or "
            "from a data set's folder in $BUM_DATA_DIR."
        )
    return [best(path) for path in paths]


def _readings(folder: Path, example: str) -> Iterator[Callable[[str], str]]:
    """The ways to read a listed path, most literal first."""
    bases = [folder, Path(), folder / "images", folder / ".."]
    if (root := data_dir()) and root.is_dir():
        bases += [root, *sorted(child for child in root.iterdir() if child.is_dir())]
    prefixes = ["" if base == Path() else f"{base.as_posix()}/" for base in bases]
    for prefix in prefixes:
        yield lambda path, prefix=prefix: _join(prefix, path)  # type: ignore[misc]
    for prefix in prefixes:
        yield lambda path, prefix=prefix: _join(prefix, path.replace("\\", "/"))  # type: ignore[misc]
    # Published lists keep their author's absolute paths. Domain, class and file name must remain.
    if example.startswith("/"):
        for cut in range(1, example.count("/") - 1):
            for prefix in prefixes:
                yield lambda path, p=prefix, cut=cut: p + path.split("/", cut)[-1]  # type: ignore[misc]


def _join(prefix: str, path: str) -> str:
    return path if path.startswith("/") or path[1:3] in (":/", ":\\") else prefix + path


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
