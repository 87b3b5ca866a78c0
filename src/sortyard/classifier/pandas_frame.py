"""Labels a pandas frame, in this process."""

import asyncio
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from sortyard.classifier.call import Call, purchasing
from sortyard.classifier.columns import to_arrow, to_pandas
from sortyard.engine.endpoint import Endpoint
from sortyard.job import Job
from sortyard.labelling.columns import REUSED
from sortyard.labelling.keys import ROWS_PER_SLICE, row_keys
from sortyard.labelling.label import Order, label
from sortyard.program import Program
from sortyard.spark.windows import windows

WINDOW_BYTES = 32 << 20
"""Half of a Spark task's, since this process holds the whole frame too."""


class _Inputs:
    """A frame's input columns, which go to Arrow a few rows at a time so that the text is not held twice."""

    def __init__(self, columns: Sequence[pd.Series]) -> None:
        # Any other type is inferred from the whole column, so that a row reads the same whatever it is taken with.
        self._columns = [column if infer_dtype(column) == "string" else to_arrow(column) for column in columns]

    def at(self, positions: np.ndarray) -> list[pa.Array]:
        taken = (column.take(positions) for column in self._columns)
        return [to_arrow(one).cast(pa.large_string()) if isinstance(one, pd.Series) else one for one in taken]

    def batches(self, positions: np.ndarray) -> Iterator[pa.RecordBatch]:
        names = [str(place) for place in range(len(self._columns))]
        for start in range(0, len(positions), ROWS_PER_SLICE):
            yield pa.record_batch(self.at(positions[start : start + ROWS_PER_SLICE]), names=names)


def classify_pandas(
    frame: pd.DataFrame, places: Sequence[int], call: Call, program: Program, endpoint: Endpoint, progress: bool
) -> pd.DataFrame:
    try:
        inputs = _Inputs([frame.iloc[:, place] for place in places])
        parts = (row_keys(batch.columns) for batch in inputs.batches(np.arange(len(frame))))
        keys = pa.chunked_array(parts, pa.binary()).combine_chunks()
        with purchasing(call, program, endpoint, pc.count_distinct(keys).as_py(), progress) as buyer:
            predictions = buyer.watch(lambda: asyncio.run(_label(call.job, buyer.order, keys, inputs)))
    finally:
        call.discard()
    pa.default_memory_pool().release_unused()  # Arrow keeps what it frees, and pandas cannot use that.
    labelled = frame.copy()
    for name, values in to_pandas(predictions.drop_columns(REUSED)).items():
        labelled[name] = values.array  # By position, since the index may repeat.
    return labelled


async def _label(job: Job, order: Order, keys: pa.Array, inputs: _Inputs) -> pa.Table:
    if job.tolerance:
        from sortyard.savings import choose_strategy, job_examples

        order = (await choose_strategy(order, job.tolerance, keys, inputs.at, job_examples(job))).order
    distinct = pc.unique(keys).sort()  # So that each window reads only its own part of the ledger.
    parts, done = [order.schema.empty_table()], 0
    for window in windows(inputs.batches(pc.index_in(distinct, keys).to_numpy()), enough_bytes=WINDOW_BYTES):
        parts.append(await label(order, distinct.slice(done, len(window)), window.columns))
        done += len(window)
        pa.default_memory_pool().release_unused()
    return pa.concat_tables(parts).take(pc.index_in(keys, distinct))
