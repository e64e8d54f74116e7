"""Writing CSV that is safe to open in a spreadsheet, and reading its cells back exactly."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")  # how pandas and spreadsheets spell a column with gaps
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Streams rows to an open text file.

    Text that a spreadsheet would run as a formula, or that `open_data` would tidy, gets a leading
    apostrophe, which `open_data` removes again. Numbers stay numbers.
    """
    writer = csv.writer(file, lineterminator="\n")
    # Before Python 3.13, minimal quoting leaves a carriage return bare; and a spreadsheet set to
    # split on semicolons or tabs would start a new cell, perhaps a formula, at a bare one.
    quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)

    def write(cells: Sequence[Any]) -> None:
        risky = any(isinstance(cell, str) and re.search("[\r;\t]", cell) for cell in cells)
        (quoting if risky else writer).writerow(cells)

    write([_protect(title, is_name=True) for title in header])
    is_name = [title in ("path", "label") for title in header]
    for row in rows:
        write([_protect(cell, named) for cell, named in zip(row, is_name, strict=True)])


def read_text(cell: str) -> str:
    """The text that a cell stands for."""
    return cell[1:] if _is_marked(cell) else cell.strip()


def read_labels(cells: Sequence[str]) -> list[str | None]:
    """A column's class names. Blank and -1 are no label, and "3.0" is the class "3"."""
    distinct = set(cells)
    plain = {cell: cell.strip() for cell in distinct if not _is_marked(cell)}
    # Beside "3.5" or "beta", "3.0" is a name in its own right.
    if all(re.fullmatch(r"-?\d*", text) or _WHOLE.fullmatch(text) for text in plain.values()):
        plain = {cell: _WHOLE.sub(r"\1", text) for cell, text in plain.items()}
    names: dict[str, str | None] = {cell: read_text(cell) for cell in distinct}
    names |= {cell: None if text in ("", "-1") else text for cell, text in plain.items()}
    return [names[cell] for cell in cells]


def _protect(cell: Any, is_name: bool) -> Any:
    if not isinstance(cell, str) or (not is_name and _NUMBER.fullmatch(cell)):
        return cell
    return f"'{cell}" if _needs_mark(cell) else cell


def _needs_mark(text: str) -> bool:
    bare = text.lstrip("'")
    return bare.startswith(_FORMULA_STARTS) or bare != bare.strip() or bool(_WHOLE.fullmatch(bare))


def _is_marked(cell: str) -> bool:
    return cell.startswith("'") and _needs_mark(cell)
