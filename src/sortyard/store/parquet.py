"""Reads Parquet a few megabytes at a time, however large the file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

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
