"""Audits a run's staged rows on the driver, before the workers start."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from sortyard.job import Job
from sortyard.labelling.label import Order
from sortyard.savings import Choice, choose_strategy, job_examples
from sortyard.steps.backlog import staged_keys
from sortyard.store.parquet import read_parquet


def audit_staged(job: Job, order: Order, staged: Path, input_columns: Sequence[str]) -> Choice:
    """`staged` is a folder of Parquet files with a key on each row. At tolerance 0 nothing is read."""
    keys = staged_keys(staged) if job.tolerance else pa.chunked_array([], pa.binary())
    inputs = partial(_read_at, staged, input_columns)
    return asyncio.run(choose_strategy(order, job.tolerance, keys, inputs, job_examples(job)))


def _read_at(staged: Path, columns: Sequence[str], positions: np.ndarray) -> list[pa.ChunkedArray]:
    """The rows at ascending positions, holding one batch of the others at a time."""
    taken, start = [], 0
    for batch in read_parquet(staged, list(dict.fromkeys(columns))):
        low, high = positions.searchsorted([start, start + len(batch)])
        taken.append(batch.take(positions[low:high] - start))
        start += len(batch)
    table = pa.Table.from_batches(taken)
    return [table[name] for name in columns]
