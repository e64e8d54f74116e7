"""Reading `path label` list files and CSVs into entries."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bum_jax.data.csv_cells import read_labels, read_text
from bum_jax.data.folders import IMAGE_SUFFIXES
from bum_jax.errors import UserError

MAX_TABLE_BYTES = 2**30
_SEPARATORS = ",;\t|"
_HEAD_ROWS = 50  # how far down the header or the first image may be
_PATH_TITLES = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file", "imagefile"),
    *("imagename", "image", "img", "paths", "files", "images"),
)
_LABEL_TITLES = ("label", "classname", "labelname", "class", "category", "target", "labels", "y")
_SUFFIX = "(?:{})".format("|".join(map(re.escape, IMAGE_SUFFIXES)))
_IMAGE = re.compile(rf"(?:{_SUFFIX}|\S#\d+)$", re.IGNORECASE)
# Paths and class names may both hold spaces, so a list's path ends with its extension.
_LIST_LINE = re.compile(rf"(.*{_SUFFIX}[\"']?|.*?#\d+)(?:\s(.*))?", re.IGNORECASE)


class Entries(NamedTuple):
    """The rows of a list or CSV. `is_list` tells that numeric labels stand for folders."""

    paths: list[str]
    labels: list[str | None]
    is_list: bool


def read_entries(file: Path, labelled: bool = True) -> Entries:
    """A list or CSV, told apart by content. Unless `labelled`, unclear labels are no error."""
    if file.stat().st_size > MAX_TABLE_BYTES:
        raise UserError(f"{file} is over 1 GiB, too large for a list or CSV. Split it.")
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{file} is not an image, an .npz or UTF-8 text. Save a spreadsheet as 'CSV UTF-8' "
            "and a list as UTF-8; unpack an archive."
        ) from error
    try:
        entries = _read_table(file, text, labelled) or _read_list(file, text, labelled)
    except csv.Error as error:
        raise UserError(f"{file} is not valid CSV ({error}). Check its quotes.") from error
    if not entries.paths:
        raise UserError(
            f"{file} lists no images. Write `path label` lines, or a CSV with a `path` column."
        )
    return entries


def _read_list(file: Path, text: str, labelled: bool) -> Entries:
    paths: list[str] = []
    labels = []
    for line in map(str.strip, _lines(text)):
        if not line or re.match(r"#(\s|#|$)", line):
            continue
        if found := _LIST_LINE.fullmatch(line):
            path, label = found.groups("")
        elif line.startswith("#") or (not paths and _title(line.split()[0]) in _PATH_TITLES):
            continue
        else:
            path, label = [*line.rsplit(maxsplit=1), ""][:2]
        if labelled and len(label.split()) > 1 and re.fullmatch(r"[-\d.\s]+", label):
            raise UserError(f"{file}: {line!r} has several numbers. Keep only the label.")
        paths.append(path[1:-1] if path[0] == path[-1] and path[0] in "\"'" else path)
        labels.append(label.strip())
    return Entries(paths, read_labels(labels), is_list=True)


class _Layout(NamedTuple):
    separator: str
    start: int  # the first row of data, not counting empty rows
    path: int
    labels: list[int]  # the columns that could be the label
    titles: list[str]


def _read_table(file: Path, text: str, labelled: bool) -> Entries | None:
    """The entries of a CSV, or None if the text is a plain list."""
    heads = {sep: list(itertools.islice(_rows(text, sep), _HEAD_ROWS)) for sep in _SEPARATORS}
    layout = _layout_by_header(file, heads) or _layout_by_content(file, heads)
    if layout is None:
        return None
    if labelled and len(layout.labels) > 1:
        raise UserError(
            f"Cannot tell which column of {file} is the label. Title one `path` and one `label`."
        )
    paths, labels = [], []
    for row in itertools.islice(_rows(text, layout.separator, strict=True), layout.start, None):
        path = read_text(_cell(row, layout.path))
        label = _cell(row, layout.labels[0]) if labelled and layout.labels else ""
        if labelled and layout.titles and "".join(row[len(layout.titles) :]).strip():
            raise UserError(f"{file}: the row {row} is longer than the header. Quote its text.")
        if not path and label.strip():
            raise UserError(f"{file}: the row {row} has no path. Add one or remove the row.")
        # The header comes again where files were joined.
        if path and (_IMAGE.search(path) or list(map(_title, row)) != layout.titles):
            paths.append(path)
            labels.append(label)
    return Entries(paths, read_labels(labels), is_list=not layout.titles)


def _lines(text: str) -> Iterator[str]:
    return (line.group() for line in re.finditer(r"[^\r\n]+(?:\r\n?|\n)?|[\r\n]", text))


def _rows(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=strict)
    return (row for row in reader if "".join(row).strip())


def _named_as_table(file: Path) -> bool:
    return file.suffix.lower() in (".csv", ".tsv")


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _title(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _image_columns(row: list[str]) -> list[int]:
    return [i for i, cell in enumerate(row) if _IMAGE.search(cell.strip())]


def _label_columns(titles: list[str]) -> list[int]:
    best = next((title for title in _LABEL_TITLES if title in titles), None)
    return [i for i, title in enumerate(titles) if title == best]


def _layout_by_header(file: Path, heads: dict[str, list[list[str]]]) -> _Layout | None:
    """The widest row, above any image, that titles a path column."""
    layouts = []
    for separator, head in heads.items():
        for at, row in enumerate(itertools.takewhile(lambda row: not _image_columns(row), head)):
            titles = list(map(_title, row))
            named = [titles.index(title) for title in _PATH_TITLES if title in titles]
            below = head[at + 1] if at + 1 < len(head) else []
            if named and (_named_as_table(file) or not row[0].startswith("#")):
                path = next((c for c in named if c in _image_columns(below)), named[0])
                layouts.append(_Layout(separator, at + 1, path, _label_columns(titles), titles))
    return max(layouts, key=lambda it: (len(it.labels), len(it.titles), it.start), default=None)


def _layout_by_content(file: Path, heads: dict[str, list[list[str]]]) -> _Layout | None:
    """The layout of a CSV with no header, or an unusual title over its paths."""
    fits = {
        separator: sum(len(row) > 1 and bool(_image_columns(row)) for row in head)
        for separator, head in heads.items()
    }
    for separator in sorted(filter(fits.get, fits), key=lambda separator: -fits[separator]):
        head = heads[separator]
        start = next(i for i, row in enumerate(head) if _image_columns(row))
        path = _image_columns(head[start])[0]
        titles = list(map(_title, head[start - 1])) if start else []
        if labels := _label_columns(titles):
            return _Layout(separator, start, path, labels, titles)
        # Elsewhere, a separator before the extension is part of a listed path.
        if _named_as_table(file) or all(_image_columns(row[:1]) for row in head[start:]):
            used = {i for row in head[start:] for i, cell in enumerate(row) if cell.strip()}
            return _Layout(separator, start, path, sorted(used - {path}) or [path + 1], [])
    return None
