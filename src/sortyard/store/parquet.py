"""Reads and writes Parquet a few megabytes at a time, however large the file."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sortyard.store.files import replacing

BATCH_BYTES = 4 << 20
BATCH_ROWS = 8_192
"""Low, since dictionary encoding hides the size of repeated text."""


def parquet_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!._]*.parquet"))


def open_file(path: Path) -> pq.ParquetFile:
    # Pre-buffering would keep all that has been read until the file is closed.
    # Spark's INT96 timestamps overflow nanoseconds at dates such as 9999-12-31.
    return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")


def read_file(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    with open_file(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        rows = max(1, min(BATCH_ROWS, BATCH_BYTES // (row_bytes + 1)))
        # By batch, since ParquetFile would take a dot in a name for a nested path.
        plain = columns is not None and not any("." in name for name in columns)
        for batch in file.iter_batches(rows, columns=columns if plain else None, use_threads=False):
            yield batch if columns is None else batch.select(columns)


def read_parquet(folder: Path, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    """The rows of a folder that staging or Spark wrote."""
    for path in parquet_files(folder):
        yield from read_file(path, columns)


def write_file(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Writes each batch on a second thread while the next is made. The file appears whole, or not at all."""
    with (
        replacing(path) as draft,
        pq.ParquetWriter(draft, schema, write_statistics=False) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        writing = thread.submit(lambda: None)
        for batch in batches:
            writing.result()
            writing = thread.submit(writer.write_batch, batch)
        writing.result()
