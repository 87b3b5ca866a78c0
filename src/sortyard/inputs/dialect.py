"""Works out a delimited file's separator and header from its first lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from sortyard.errors import InputError
from sortyard.inputs import limits
from sortyard.inputs.columns import count_matches
from sortyard.inputs.grid import Header, check_titles, header_score, is_empty
from sortyard.inputs.text import TextFile, count_breaks

_SEPARATORS = ",;\t|"
# A file of one column is split at a control character, so that commas in its text stay text.
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Dialect:
    separator: str
    spaced: bool
    """Whether a space follows every separator."""
    header: Header
    lines_before_rows: int
    widths: frozenset[int]
    """The cell counts that a row may have."""


def find_dialect(file: TextFile, wanted: Sequence[str]) -> Dialect:
    with file.open() as stream:
        head = stream.read(limits.MB)
    if head[:100].count("\0") > 1 and "\0" in head[:2]:
        raise InputError(
            f"{file.name}: looks like UTF-16 with no byte-order mark; set `input.encoding` to utf-16-le or utf-16-be"
        )
    lines = list(islice(io.StringIO(head, newline=""), 4 * limits.HEADER_ROWS))
    declared = re.match(r'"?sep=(.)"?[,;\t]*[\r\n]', head, re.IGNORECASE)
    # Each line is tried as a start, since a title may hold a stray quote.
    candidates = [
        (header_score(cells, start, wanted), start, separator, cells)
        for separator in (declared[1] if declared else _SEPARATORS)
        for start in range(bool(declared), min(len(lines), limits.HEADER_ROWS))
        for cells in islice(_records(lines[start:], separator, spaced=True), 1)
        if not is_empty(cells)
    ]
    if not candidates:
        raise InputError(f"{file.name}: the file is empty" + (" at the top, with no header" if head.strip() else ""))
    _, start, separator, cells = max(candidates, key=lambda candidate: candidate[0])
    end = start + 1 + count_breaks(",".join(cells).encode())
    if len(cells) == 1:
        _refuse_title(file.name, lines, end, cells)
        separator = _NO_SEPARATOR
    above = list(_records(lines[bool(declared) : start], separator, spaced=True))
    check_titles(above, cells, wanted, f"{file.name}, line {start + 1}")
    top, *rest = _records(lines[start:], separator, spaced=False)
    cut = len(head) == limits.MB or len(lines) == 4 * limits.HEADER_ROWS
    below = [row for row in (rest[:-1] if cut else rest) if not is_empty(row)]
    spaced = _is_spaced(top) and any(cell.startswith(" ") for row in below[:5] for cell in row[1:])
    header = Header.of(cells, below, file.name)
    widths = {header.width, len(cells)}
    # One row with an extra, empty cell may be a shifted row; all rows with one are a trailing separator.
    if len(below) > 1 and len({len(row) for row in below}) == 1 and all(is_empty(r[header.width :]) for r in below):
        widths.add(max(len(below[0]), header.width))
    return Dialect(separator, spaced, header, end, frozenset(widths))


def _records(lines: Iterable[str], separator: str, *, spaced: bool) -> Iterator[list[str]]:
    allow_long_cells()
    return csv.reader(lines, delimiter=separator, skipinitialspace=spaced)


def allow_long_cells() -> None:
    # The limit belongs to the process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))


def _is_spaced(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and not cells[0].startswith(" ") and all(cell.startswith(" ") for cell in cells[1:] if cell)


def _refuse_title(name: str, lines: Sequence[str], end: int, header: Sequence[str]) -> None:
    """A title that equals a column's name would turn the table below it into one column of whole lines."""
    following = [line for line in lines[end:] if line.strip()][:1]
    for separator in _SEPARATORS:
        for cells in _records(following, separator, spaced=True):
            if len(cells) > 1 and count_matches(cells, header):
                raise InputError(f"{name}, line {end}: this line and the next could each be the header; remove one")
