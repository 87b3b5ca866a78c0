"""Reads the one worksheet of an xlsx file that has the job's columns, with every cell as text."""

import datetime
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import batched, islice
from pathlib import Path
from typing import Any

import numpy as np

from sortyard.errors import InputError
from sortyard.inputs import limits
from sortyard.inputs.columns import Wanted, count_matches, listed
from sortyard.inputs.grid import Header, check_titles, header_score, is_empty, to_batch
from sortyard.inputs.part import Chunk, Part

_ROWS_PER_CHUNK = 2_048


def open_workbook(path: Path, name: str, wanted: Wanted) -> Part:
    found = []
    with _open(path, name) as book:
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            head = list(islice(_rows(sheet), 4 * limits.HEADER_ROWS))
            scores = [
                (header_score(cells, index, wanted.names), index)
                for index, cells in enumerate(head[: limits.HEADER_ROWS])
                if not is_empty(cells)
            ]
            if scores:
                index = max(scores)[1]
                found.append((count_matches(head[index], wanted.required), sheet.title, index, head))
    if not found:
        raise InputError(f"{name}: the workbook is empty")
    matches, title, index, head = max(found, key=lambda sheet: sheet[0])
    rivals = [sheet[1] for sheet in found if sheet[0] == matches]
    if len(rivals) > 1 and matches == count_matches(wanted.required, wanted.required):
        raise InputError(f"{name}: the sheets {listed(rivals)} all have the job's columns; hide or remove all but one")
    where = f"{name}, sheet {title!r}"
    check_titles(head[:index], head[index], wanted.names, f"{where}, row {index + 1}")
    header = Header.of(head[index], head[index + 1 :], where)
    return Part(where, header.schema, partial(_chunks, path, name, title, header, index + 1))


def _chunks(path: Path, name: str, title: str, header: Header, header_row: int) -> Iterator[Chunk]:
    where = f"{name}, sheet {title!r}, row"
    with _open(path, name) as book:
        rows = islice(enumerate(_rows(book[title]), 1), header_row, None)
        for block in batched(rows, _ROWS_PER_CHUNK):
            batch = to_batch([header.fit(cells, f"{where} {number}") for number, cells in block])
            yield header.select(Chunk(batch, np.array([number for number, _ in block]), where))


@contextmanager
def _open(path: Path, name: str) -> Iterator[Any]:
    import openpyxl

    try:
        with path.open("rb") as file:
            unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if path.stat().st_size > limits.WORKBOOK_BYTES or unpacked > limits.WORKBOOK_UNPACKED_BYTES:
                raise InputError(
                    f"{name}: past the limit for a workbook of {limits.WORKBOOK_BYTES // limits.MB} MB, or "
                    f"{limits.WORKBOOK_UNPACKED_BYTES // limits.MB} MB unpacked; save it as CSV"
                )
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
                yield book
    # openpyxl has no error type of its own for a damaged file.
    except (zipfile.BadZipFile, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"{name}: not a readable xlsx workbook ({error}); save it again as xlsx or CSV") from None


def _rows(sheet: Any) -> Iterator[list[str]]:
    # Some programs declare a smaller sheet than they write.
    sheet.reset_dimensions()
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer() and abs(value) < 1e16):
        # A format such as 000 is how a sheet keeps the zeros of 007.
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return str(value)
