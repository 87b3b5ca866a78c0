"""Reads Parquet files and Delta tables."""

import datetime
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from sortyard.errors import InputError
from sortyard.inputs.columns import match_columns
from sortyard.inputs.dates import may_be
from sortyard.inputs.part import Chunk, Part
from sortyard.store.parquet import open_file, read_file


def open_parquet(path: Path, name: str) -> Part:
    def chunks() -> Iterator[Chunk]:
        yield from _numbered(read_file(path), f"{name}, row")

    with open_file(path) as file:
        # INT96 names no zone, but Spark writes it in UTC.
        instants = {column.path for column in file.schema if column.physical_type == "INT96"}
        utc = pa.timestamp("us", "UTC")
        fields = (field.with_type(utc) if field.name in instants else field for field in file.schema_arrow)
        return Part(name, pa.schema(fields), chunks)


def open_delta(path: Path, name: str, date_column: str | None, date: datetime.date | None) -> Part:
    from deltalake import DeltaTable

    with _delta_errors(name):
        table = DeltaTable(path)
        schema = pa.schema(table.schema().to_arrow())
    column = match_columns(schema.names, [date_column]).get(date_column) if date_column else None
    predicate = None
    if column and date:
        predicate = _around(schema.field(column), date)
        if column in table.metadata().partition_columns and schema.field(column).type == pa.string():
            predicate = _among(column, {partition[column] for partition in table.partitions()}, date)

    def chunks() -> Iterator[Chunk]:
        with _delta_errors(name):
            # One partition keeps the order the same from run to run, which a seeded sample needs.
            scan = table.scan(predicate=predicate, session_config={"datafusion.execution.target_partitions": "1"})
            batches = (batch.select(schema.names) for batch in pa.RecordBatchReader.from_stream(scan))
            yield from _numbered(batches, f"{name}, scanned row")

    return Part(name, schema, chunks)


def _around(field: pa.Field, date: datetime.date) -> str | None:
    """A predicate that keeps at least the date's rows. The exact test is the same as for any other format."""
    column = _quoted(field.name, '"')
    before, beyond = date - datetime.timedelta(1), date + datetime.timedelta(2)
    if pa.types.is_date(field.type):
        return f"{column} = '{date}'"
    if pa.types.is_timestamp(field.type):
        return f"{column} >= '{before}T00:00:00Z' AND {column} < '{beyond}T00:00:00Z'"
    if pa.types.is_integer(field.type):
        return f"{column} = {date:%Y%m%d} OR {column} < 10000101 OR {column} > 99991231"
    if pa.types.is_string(field.type):
        # An offset can move a time by a day, and other spellings must reach the check that reads or refuses them.
        return f"({column} >= '{before}' AND {column} < '{beyond}') OR {column} NOT LIKE '____-__-__%'"
    return None


def _among(column: str, spellings: set[str | None], date: datetime.date) -> str:
    """Delta skips no files for a LIKE, so the text partitions that may hold the date are named."""
    kept = [_quoted(text, "'") for text in spellings if text and may_be(text, date)]
    name = _quoted(column, '"')
    return f"{name} IN ({', '.join(kept)})" if kept else f"{name} = '{date}'"


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote


@contextmanager
def _delta_errors(name: str) -> Iterator[None]:
    from deltalake.exceptions import DeltaError

    try:
        yield
    except DeltaError as error:
        raise InputError(f"{name}: not a readable Delta table ({error})") from None


def _numbered(batches: Iterable[pa.RecordBatch], where: str) -> Iterator[Chunk]:
    first = 1
    for batch in batches:
        yield Chunk(batch, np.arange(first, first + batch.num_rows), where)
        first += batch.num_rows
