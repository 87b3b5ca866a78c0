"""Stages each date as a run would, in a scratch folder, and finds the rows that it would have to buy."""

import datetime as dt
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sortyard.errors import GateFailed, InputError, SortyardError
from sortyard.job import Job
from sortyard.labelling.columns import KEY
from sortyard.labelling.label import Order
from sortyard.steps.backlog import Backlog, find_backlog, staged_keys, staged_sizes
from sortyard.steps.documents import Manifest
from sortyard.steps.run import Run
from sortyard.steps.snapshot import snapshot
from sortyard.steps.stage import stage_rows
from sortyard.store.home import Home
from sortyard.store.parquet import read_parquet
from sortyard.store.segments import prefixes

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

MAX_PROBE_ROWS, SAMPLE_ROWS = 100, 5000


@dataclass(frozen=True)
class Day:
    date: dt.date
    manifest: Manifest
    characters: np.ndarray
    """The length of each row to buy, in key order."""
    rows_held: int
    rows_shared: int
    """Distinct rows that an earlier date of the same range buys."""
    bought_alone: pa.Table
    first_rows: pa.Table
    """The key and inputs of the first rows to buy, in the same order."""
    stage_seconds: float


def survey(
    job: Job, order: Order, dates: Sequence[dt.date], scratch: Path, spark: Callable[[], "SparkSession"]
) -> Iterator[Day | SortyardError]:
    """For each date, what it needs, or why its run would be refused."""
    planned = np.empty(0, np.int64)
    for date in dates:
        run, started = Run(job, date, Home(scratch)), time.monotonic()
        try:
            manifest = stage_rows(run, job.input) if job.input.path else snapshot(run, spark())
        except (InputError, GateFailed) as error:
            yield error
        else:
            seconds = time.monotonic() - started
            whole = find_backlog(_standing(order, run), staged_sizes(run.staged, manifest.input_columns))
            wanted = prefixes(whole.missing["key"])
            new = np.isin(wanted, planned, assume_unique=True, invert=True)
            planned = np.append(planned, wanted[new])
            own = replace(whole, missing=whole.missing.filter(new))
            sample, first = own.bought_alone.slice(0, SAMPLE_ROWS), _first_rows(run, manifest, own)
            yield Day(date, manifest, own.characters, own.rows_held, int(np.sum(~new)), sample, first, seconds)
        shutil.rmtree(run.folder, ignore_errors=True)


def _standing(order: Order, run: Run) -> Order:
    """If these very rows have been audited, the run will also reuse their packed and student answers."""
    if not run.job.tolerance:
        return order
    from sortyard.savings.choice import standing_order

    return standing_order(order, run.job.tolerance, staged_keys(run.staged))


def _first_rows(run: Run, manifest: Manifest, backlog: Backlog) -> pa.Table:
    keys = backlog.missing["key"][:MAX_PROBE_ROWS].combine_chunks()
    names = [KEY, *manifest.input_columns]
    found = [batch.filter(pc.is_in(batch[KEY], keys)) for batch in read_parquet(run.staged, names)]
    rows = pa.Table.from_batches(found)
    return rows.take(pc.index_in(keys, rows[KEY]))
