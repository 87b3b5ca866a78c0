"""Labels a date on the driver where the ledger holds nearly all of it: Spark would only move texts about."""

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sortyard.engine.engine import Engine
from sortyard.labelling.columns import ERROR, KEY, REUSED, SOURCE
from sortyard.labelling.label import Order, recall
from sortyard.spark.shards import ROWS_PER_SHARD, label_shard
from sortyard.steps.backlog import staged_keys
from sortyard.steps.documents import Manifest
from sortyard.steps.stage import input_schema
from sortyard.store.parquet import read_parquet, write_file
from sortyard.store.segments import PREFIX_END, prefixes

FEWEST_ROWS, MOST_ROWS = ROWS_PER_SHARD, 5_000_000
MOST_ANSWER_BYTES = 256 << 20
"""The driver holds every row's key and prediction, so more stays with the cluster."""
MOST_MISSING = 0.1
SAMPLE_ROWS = 4_000
ROWS_PER_LOOKUP = 32_768
"""Small, since two lookups run at once."""


def is_rerun(order: Order, staged: Path, manifest: Manifest) -> bool:
    """Whether one task could buy what the ledger lacks. A sample decides, since both routes give the same rows."""
    if not FEWEST_ROWS < manifest.rows <= MOST_ROWS:
        return False
    # Keys are hashes, so the lowest are a fair sample, and they lie together in the ledger.
    highest = (PREFIX_END - 1) * SAMPLE_ROWS // max(SAMPLE_ROWS, manifest.rows_distinct)
    parts = (batch[KEY].drop_null() for batch in read_parquet(staged, [KEY]))
    sample = pa.chunked_array([keys.filter(prefixes(keys) <= highest) for keys in parts]).unique()
    if not len(held := order.strategy.usable(order.ledger.lookup(sample))):
        return False
    missing = 1 - len(held["key"].unique()) / len(sample)
    fits = manifest.rows_distinct * held["answer"].nbytes / len(held) <= MOST_ANSWER_BYTES
    return fits and missing <= min(MOST_MISSING, ROWS_PER_SHARD / manifest.rows_distinct)


class Rerun:
    """The staged rows' predictions, found by key alone. Texts pass through a batch at a time."""

    def __init__(self, order: Order, staged: Path) -> None:
        self._order, self._staged = order, staged
        keys = staged_keys(staged)
        self._distinct = keys.unique().sort()  # So that each lookup reads only its own part of the ledger.
        self._places = pc.index_in(keys, self._distinct).to_numpy()
        parts = (self._distinct.slice(at, ROWS_PER_LOOKUP) for at in range(0, len(self._distinct), ROWS_PER_LOOKUP))
        with ThreadPoolExecutor(2) as threads:
            self._answers = pa.concat_tables(threads.map(partial(recall, order), parts))

    def buy_the_rest(self, inputs: Sequence[str]) -> None:
        asyncio.run(self._tally_reused())
        missing = pc.and_(self._answers[SOURCE].is_null(), self._answers[ERROR].is_null()).to_numpy()
        if not missing.any():
            return
        rows = (
            batch.select([KEY, *inputs]).filter(missing[places])
            for batch, places in self._batches(list(dict.fromkeys([KEY, *inputs])))
        )
        order = replace(self._order, rows_recalled=len(missing) - self._answers[SOURCE].null_count)
        if bought := list(label_shard(order, rows)):
            table = pa.Table.from_batches(bought)
            moved = np.arange(len(missing))
            moved[pc.index_in(table[KEY], self._distinct).to_numpy()] = len(missing) + np.arange(len(table))
            self._places = moved[self._places]
            self._answers = pa.concat_tables([self._answers, table.drop_columns(KEY)])

    def write(self, folder: Path) -> None:
        """The staged rows with the columns of `order.schema`, as `join_answers` gives them."""
        answers = self._answers.combine_chunks().to_batches()[0]
        given = input_schema(self._staged)
        schema = pa.schema([*given, *answers.schema])
        rows = (
            pa.record_batch([*batch.columns, *answers.take(places).columns], schema=schema)
            for batch, places in self._batches(given.names)
        )
        write_file(folder / "rows.parquet", schema, rows)

    async def _tally_reused(self) -> None:
        """Progress, and the record of a run that stops, are read from engines' claims."""
        async with Engine(self._order.terms) as engine:
            engine.tally.rows_reused += pc.sum(self._answers[REUSED]).as_py()

    def _batches(self, columns: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        """Staged rows, with the place of each one's answer."""
        start = 0
        for batch in read_parquet(self._staged, columns):
            yield batch, self._places[start : start + len(batch)]
            start += len(batch)
