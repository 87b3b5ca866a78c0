"""A row's inputs as the text that the model sees, and the hash under which its answer is kept."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

import pyarrow as pa

type Column = pa.Array | pa.ChunkedArray
ROWS_PER_SLICE = 2048
"""How many rows' texts are Python strings at once."""


def input_texts(columns: Sequence[Column]) -> Iterator[tuple[str, ...]]:
    for start in range(0, len(columns[0]), ROWS_PER_SLICE):
        parts = (column.slice(start, ROWS_PER_SLICE).to_pylist() for column in columns)
        yield from zip(*(map(as_text, part) for part in parts), strict=True)


def text_column(column: Column) -> pa.Array:
    return pa.array(map(as_text, column.to_pylist()), pa.string())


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
    return pa.array([_key(values) for values in input_texts(columns)], pa.binary())


def _key(values: tuple[str, ...]) -> bytes | None:
    if not "".join(values).strip():
        return None
    return sha256("".join([f"{len(value)}:{value}" for value in values]).encode()).digest()
