"""Reads CSV and its relatives, with every cell as text.

Arrow parses the blocks that are well formed. It accepts broken quotes silently and knows no line numbers, so any
other block goes to the standard library's strict parser, which reads it or says where it is wrong.
"""

import codecs
import csv
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sortyard.errors import InputError
from sortyard.inputs import limits
from sortyard.inputs.blocks import Ahead, is_cut, line_blocks
from sortyard.inputs.dialect import Dialect, allow_long_cells, find_dialect
from sortyard.inputs.grid import is_empty, to_batch
from sortyard.inputs.part import Chunk, Part
from sortyard.inputs.text import TextFile, count_breaks, too_long


def open_delimited(file: TextFile, wanted: Sequence[str]) -> Part:
    dialect = find_dialect(file, wanted)
    return Part(file.name, dialect.header.schema, partial(_chunks, file, dialect))


def _chunks(file: TextFile, dialect: Dialect) -> Iterator[Chunk]:
    with file.open_utf8() as stream, ThreadPoolExecutor(1) as thread:
        blocks = Ahead(line_blocks(stream), lambda block: _parse_fast(block, dialect), thread)
        with closing(blocks.lines()) as lines:
            line = len(list(islice(lines, dialect.lines_before_rows))) + 1
        while taken := blocks.take():
            block, fast = taken
            if is_cut(block):
                raise too_long(file.name, line)
            with closing(blocks.lines()) as following:
                rows, offsets, line_count = fast.result() or _parse_strictly(block, following, dialect, file.name, line)
            if len(offsets):
                yield dialect.header.select(Chunk(rows, line + offsets, f"{file.name}, line"))
            line += line_count


Parsed = tuple[pa.RecordBatch, np.ndarray, int]
"""The cells, each row's line counted from the block's first, and the number of lines read."""


def _parse_fast(data: bytes, dialect: Dialect) -> Parsed | None:
    if dialect.spaced or not dialect.separator.isascii() or data.startswith(codecs.BOM_UTF8):
        return None
    if b'"' in data and not _well_quoted(data, dialect.separator):
        return None
    names = [str(index) for index in range(max(dialect.widths))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    rows = table.combine_chunks().to_batches()[0]
    heights = np.ones(rows.num_rows, np.int64)
    if count_breaks(data) + (data[-1] not in b"\r\n") != rows.num_rows:
        for column in rows.columns:
            heights += pc.count_substring_regex(column, r"\r\n|\r|\n").to_numpy()
    return rows, heights.cumsum() - heights, int(heights.sum())


def _well_quoted(data: bytes, separator: str) -> bool:
    """Only a quote's neighbours decide what it means, so the pattern is spared all the other bytes."""
    codes = np.frombuffer(data, np.uint8)
    quotes = codes == ord('"')
    near = quotes.copy()
    near[1:] |= quotes[:-1]
    near[:-1] |= quotes[1:]
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
    return bool(pc.match_substring_regex(codes[near].tobytes(), rf"\A{cell}(?:[{ends}]{cell})*\z").as_py())


def _parse_strictly(block: bytes, following: Iterator[bytes], dialect: Dialect, name: str, line: int) -> Parsed:
    """Parse the block, reading on into the following lines if it ends inside a quoted cell."""
    lines = block.splitlines(keepends=True)

    def feed() -> Iterator[str]:
        yield from map(bytes.decode, lines)
        allowance = limits.ROW_BYTES
        for more in following:
            if (allowance := allowance - len(more)) < 0:
                raise csv.Error("limit")
            yield more.decode()

    allow_long_cells()
    reader = csv.reader(feed(), delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True)
    width = dialect.header.width
    rows, offsets = [], []
    while (offset := reader.line_num) < len(lines):
        try:
            cells = next(reader)
        except csv.Error as error:
            raise InputError(f"{name}, line {line + offset}: {_quote_problem(error)}") from None
        if len(cells) != width:
            if is_empty(cells):
                continue
            place = f"{name}, line {line + offset}"
            if len(cells) not in dialect.widths:
                raise InputError(
                    f"{place}: the row has {len(cells)} cell{'s' * (len(cells) != 1)} but the header has {width}; "
                    f"fix the row, and put quotes around text that holds {dialect.separator!r} or a line break"
                )
            cells = dialect.header.fit(cells, place)
        rows.append(cells)
        offsets.append(offset)
    return to_batch(rows), np.array(offsets), reader.line_num


def _quote_problem(error: csv.Error) -> str:
    if "limit" in str(error):
        return f"an unclosed quote, or a row longer than the limit of {limits.ROW_BYTES // limits.MB} MB"
    return 'an unclosed quote, or text after a closing one; put quotes around the whole cell and write " inside as ""'
