"""A row's inputs as the text that the model sees, and the hash under which its answer is kept."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import reduce
from hashlib import sha256
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sortyard.errors import InputError
from sortyard.inputs.grid import is_blank

type Column = pa.Array | pa.ChunkedArray
ROWS_PER_SLICE = 2048
"""How many rows' texts are Python strings at once."""
_TEXT = pa.large_string()


def input_texts(columns: Sequence[Column]) -> Iterator[tuple[str, ...]]:
    for start in range(0, len(columns[0]), ROWS_PER_SLICE):
        parts = (column.slice(start, ROWS_PER_SLICE).to_pylist() for column in columns)
        yield from zip(*(map(as_text, part) for part in parts), strict=True)


def text_slices(columns: Sequence[Column]) -> Iterator[list[Column]]:
    """The same texts as `input_texts`, left in Arrow: decoding them costs more than hashing them does."""
    for start in range(0, len(columns[0]), ROWS_PER_SLICE):
        parts = (column.slice(start, ROWS_PER_SLICE) for column in columns)
        yield [_checked(part) if part.type in (pa.string(), _TEXT) else text_column(part) for part in parts]


def _checked(texts: Column) -> Column:
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        raise InputError("an input or id column holds text that is not UTF-8; write the data again as UTF-8") from None
    return texts.cast(_TEXT).fill_null("")


def text_column(column: Column) -> pa.Array:
    return pa.array(map(as_text, column.to_pylist()), _TEXT)


def joined_bytes(texts: Sequence[Column], separator: str) -> list[bytes]:
    return pc.binary_join_element_wise(*texts, pa.scalar(separator, _TEXT)).cast(pa.large_binary()).to_pylist()


def as_text(value: Any) -> str:
    """The same for a value whether it came from a file, from pandas or from Spark, so that all share the ledger."""
    if isinstance(value, str):
        return value
    value = _plain(value)
    if value is None:
        return ""
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)


def _plain(value: Any) -> Any:
    match value:
        case float() if value != value:  # NaN is how pandas spells a missing value.
            return None
        case float() if value.is_integer() and abs(value) <= 2**53:  # And one gap turns its whole numbers to floats.
            return int(value)
        case datetime():
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
    return value


def row_keys(columns: Sequence[Column]) -> pa.Array:
    """Each row's SHA-256, or null where all its inputs are blank. Part of the ledger's format."""
    return pa.array(chain.from_iterable(map(_keys, text_slices(columns))), pa.binary())


def _keys(texts: Sequence[Column]) -> list[bytes | None]:
    colon = pa.scalar(":", _TEXT)
    framed = joined_bytes([part for text in texts for part in (pc.utf8_length(text).cast(_TEXT), colon, text)], "")
    blanks = reduce(pc.and_, map(is_blank, texts)).to_pylist()
    return [None if blank else sha256(row).digest() for row, blank in zip(framed, blanks, strict=True)]
