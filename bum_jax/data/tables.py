"""Reading `path label` list files and CSVs into entries."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bum_jax.data.csv_cells import read_labels, read_text
from bum_jax.data.folders import IMAGE_SUFFIXES
from bum_jax.data.labels import listing
from bum_jax.errors import UserError

MAX_TABLE_BYTES = 2**30
_SEPARATORS = ",;\t|"
_HEAD_ROWS = 50  # how far down the header or the first image may be
_PATH_TITLES = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file", "imagefile"),
    *("imagename", "image", "img", "paths", "files", "images"),
)
_LABEL_TITLES = ("label", "classname", "labelname", "class", "category", "target", "labels", "y")
_ENDING = "(?:{}|#\\d+)".format("|".join(map(re.escape, IMAGE_SUFFIXES)))
_IMAGE = re.compile(f"{_ENDING}$", re.IGNORECASE)
_PATH_END = re.compile(f"{_ENDING}[\"']?(?=\\s|$)", re.IGNORECASE)


class Entries(NamedTuple):
    """The rows of a list or CSV. `is_list` tells that numeric labels stand for folders."""

    paths: list[str]
    labels: list[str | None]
    is_list: bool


def read_entries(file: Path) -> Entries:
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
        entries = _read_table(file, text) or _read_list(text)
    except csv.Error as error:
        raise UserError(f"{file} is not valid CSV ({error}). Check its quotes.") from error
    if not entries.paths:
        raise UserError(
            f"{file} lists no images. Write `path label` lines, or a CSV with a `path` column."
        )
    return entries


def _read_list(text: str) -> Entries:
    paths, labels = [], []
    for line in map(str.strip, io.StringIO(text, newline=None)):
        if not line or re.match(r"#(\s|#|$)", line):
            continue
        # Paths and class names may both hold spaces, so the path ends with its extension.
        if ends := [end.end() for end in _PATH_END.finditer(line)]:
            path, label = line[: ends[-1]], line[ends[-1] :]
        elif line.startswith("#") or (not paths and _title(line.split()[0]) in _PATH_TITLES):
            continue
        else:
            path, label = [*line.rsplit(maxsplit=1), ""][:2]
        paths.append(path[1:-1] if path[0] == path[-1] and path[0] in "\"'" else path)
        labels.append(label.strip())
    return Entries(paths, read_labels(labels), is_list=True)


def _read_table(file: Path, text: str) -> Entries | None:
    """The entries of a CSV, or None if the text is a plain list."""
    heads = {sep: list(itertools.islice(_rows(text, sep), _HEAD_ROWS)) for sep in _SEPARATORS}
    headers = [(sep, at) for sep, head in heads.items() if (at := _header_row(head)) is not None]
    if headers:
        separator, at = max(headers, key=lambda found: len(heads[found[0]][found[1]]))
        titles = [_title(cell) for cell in heads[separator][at]]
        path_column = _path_column(titles, heads[separator][at + 1 :])
        label_column = next((titles.index(t) for t in _LABEL_TITLES if t in titles), None)
        if label_column is not None and titles.count(titles[label_column]) > 1:
            raise UserError(f"{file} has two `{titles[label_column]}` columns. Rename one.")
        start = at + 1
    elif layout := _layout_by_content(file, heads):
        separator, start, path_column, label_column = layout
        titles = []
    else:
        return None

    paths, labels = [], []
    for row in itertools.islice(_rows(text, separator), start, None):
        path, label = _cell(row, path_column), _cell(row, label_column)
        if not read_text(path):
            if label.strip():
                raise UserError(f"{file}: the row {listing(row)!r} has no path. Add or remove it.")
        elif _IMAGE.search(path) or [_title(cell) for cell in row] != titles:  # joined CSVs
            paths.append(read_text(path))
            labels.append(label)
    return Entries(paths, read_labels(labels), is_list=not headers)


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    lines = (line.group() for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return filter(lambda row: "".join(row).strip(), reader)


def _cell(row: list[str], column: int | None) -> str:
    return row[column] if column is not None and column < len(row) else ""


def _title(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _image_columns(row: list[str]) -> list[int]:
    return [i for i, cell in enumerate(row) if _IMAGE.search(cell.strip())]


def _header_row(head: list[list[str]]) -> int | None:
    """The last row, above any image, that titles a path column."""
    above = itertools.takewhile(lambda row: not _image_columns(row), head)
    titled = [i for i, row in enumerate(above) if any(_title(c) in _PATH_TITLES for c in row)]
    return titled[-1] if titled else None


def _path_column(titles: list[str], rows: list[list[str]]) -> int:
    named = [titles.index(title) for title in _PATH_TITLES if title in titles]
    return next((c for c in named if rows and c in _image_columns(rows[0])), named[0])


def _layout_by_content(
    file: Path, heads: dict[str, list[list[str]]]
) -> tuple[str, int, int, int | None] | None:
    """(separator, first row, path column, label column) of a CSV with no usual path title."""
    for separator, head in heads.items():
        start = next((i for i, row in enumerate(head) if _image_columns(row)), None)
        # A list's paths may hold the separator, but not on every line straight after the path.
        if start is None or len(head[start]) < 2:
            continue
        path_column = _image_columns(head[start])[0]
        titles = [_title(cell) for cell in head[start - 1]] if start else []
        if title := next((t for t in _LABEL_TITLES if t in titles), None):
            return separator, start, path_column, titles.index(title)
        if path_column > 0 and file.suffix.lower() not in (".csv", ".tsv"):
            continue
        used = {i for row in head[start:] for i, cell in enumerate(row) if cell.strip()}
        others = sorted(used - {path_column})
        if len(others) > 1:
            raise UserError(
                f"Cannot tell which column of {file} is the label. Title two `path` and `label`."
            )
        return separator, start, path_column, others[0] if others else path_column + 1
    return None
