"""Bounds what a task holds in memory, however many rows pass through it."""

import tempfile
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sortyard.store.segments import PREFIX_END, prefixes

WINDOW_ROWS, WINDOW_BYTES = 250_000, 64 << 20
"""The most that a task holds at once."""
GROWTH = 0.1
"""A window's share of the rows before it. Each may read the whole ledger, so a fixed small size would be quadratic."""
SPILL_BYTES = 16 << 20
BUCKETS = 256
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def windows(
    batches: Iterator[pa.RecordBatch], first_rows: int = WINDOW_ROWS, enough_bytes: int = WINDOW_BYTES
) -> Iterator[pa.Table]:
    """Whole batches, gathered until they hold enough rows or too many bytes. Small windows grow with the input."""
    held: list[pa.RecordBatch] = []
    rows = size = passed = 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= min(WINDOW_ROWS, max(first_rows, GROWTH * passed)) or size >= enough_bytes:
            yield pa.Table.from_batches(held)
            passed += rows
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held)


def distinct_by_key(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """One row for each key, in key order, by way of a temporary file. The key is the first column."""
    if (first := next(batches, None)) is None:
        return
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_file(file, first.schema, options=_PACKED) as writer:
            for window in map(_distinct, windows(chain([first], batches), enough_bytes=SPILL_BYTES)):
                buckets = prefixes(window.column(0)) // (PREFIX_END // BUCKETS)
                for start, end in pairwise(buckets.searchsorted(np.arange(BUCKETS + 1))):
                    writer.write_batch(window[start:end])
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        for bucket in range(BUCKETS):
            parts = [reader.get_batch(at) for at in range(bucket, reader.num_record_batches, BUCKETS)]
            if any(map(len, parts)):
                yield _distinct(pa.Table.from_batches(parts))


def _distinct(rows: pa.Table) -> pa.RecordBatch:
    joined = pa.concat_batches(rows.to_batches())
    return joined.take(pc.index_in(pc.unique(joined[0]).sort(), joined[0]))
