"""The classifier as an iterator pandas UDF."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sortyard.classifier.columns import to_arrow, to_pandas
from sortyard.classifier.turns import take_turn
from sortyard.errors import InputError
from sortyard.labelling.columns import ERROR, REUSED, prediction_schema
from sortyard.labelling.keys import Column, row_keys, text_column
from sortyard.labelling.label import Order, label
from sortyard.spark.shards import Site
from sortyard.spark.windows import windows
from sortyard.store.ledger import Ledger
from sortyard.store.segments import ENTRY

READ_AHEAD_ROWS = 5_000
"""Smaller batches are labelled together, since the endpoint idles while each one's last replies come in."""


def make_udf(order: Order, site: Site, details: bool) -> Any:
    from pyspark.sql.functions import pandas_udf
    from pyspark.sql.pandas.types import from_arrow_schema

    schema = prediction_schema(order.program.outputs)
    outputs = len(order.program.outputs)
    names = schema.names if details else schema.names[:outputs]
    returned = from_arrow_schema(pa.schema([schema.field(name) for name in names]))
    task = _Task(order, site)

    def classify(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for predictions in task.run(batches):
            yield predictions[names] if len(names) > 1 else predictions[names[0]]

    # Left deterministic, which the ledger makes true, so that Spark may apply filters and limits before it.
    return pandas_udf(classify, returned if len(names) > 1 else returned[0].dataType)  # type: ignore[call-overload]


@dataclass(frozen=True)
class _Task:
    order: Order
    site: Site

    @property
    def _failures(self) -> Ledger:
        """Why rows failed, kept for this UDF alone: an unreadable reply is billed too."""
        return Ledger(self.site.folder / "failures")

    def run(self, batches: Iterable[Any]) -> Iterator[pd.DataFrame]:
        self.site.require_reached()
        sizes: list[int] = []

        def keyed() -> Iterator[pa.RecordBatch]:
            for batch in batches:
                texts = self._texts(batch if isinstance(batch, tuple) else (batch,))
                sizes.append(len(texts))
                yield texts

        for window in windows(keyed(), READ_AHEAD_ROWS):
            predictions, start = asyncio.run(self._label(row_keys(window.columns), window.columns)), 0
            while sizes:
                yield to_pandas(predictions.slice(start, size := sizes.pop(0)))
                start += size
            # As it goes, or each window would have to look through the files of all those before it.
            self.order.ledger.compact()
            self._failures.compact()

    def _texts(self, columns: Sequence[Any]) -> pa.RecordBatch:
        inputs = self.order.program.inputs
        if len(columns) != len(inputs):
            raise InputError(f"this UDF takes one column for each of {', '.join(inputs)}; it was given {len(columns)}")
        # As text, since pandas may give each batch of a column another type.
        return pa.record_batch([text_column(to_arrow(column)) for column in columns], names=list(inputs))

    async def _label(self, keys: pa.Array, inputs: Sequence[Column]) -> pa.Table:
        distinct = pc.unique(keys).drop_null()
        held = self.order.strategy.usable(self.order.ledger.lookup(distinct))
        missing = distinct.filter(pc.invert(pc.is_in(distinct, held["key"])))
        if not len(missing):
            return await self._settle(keys, inputs)
        async with take_turn(self.site.folder / "turns", missing) as turn:
            taken, takers = await turn.ahead(missing)
            if takers:
                await self._settle(_blanked(keys, pc.is_in(keys, missing.filter(pa.array(taken)))), inputs)
                for taker in takers:
                    await taker.ended()
            return await self._settle(keys, inputs)

    async def _settle(self, keys: Column, inputs: Sequence[Column]) -> pa.Table:
        """Label the rows, but do not ask again about one that has failed."""
        failures = self._failures.lookup(keys.drop_null())
        reasons = failures["answer"].take(pc.index_in(keys, failures["key"]))
        asked = _blanked(keys, reasons.is_valid())
        predictions = await label(self.order, asked, inputs)
        failed = pa.table({"key": asked, "answer": predictions[ERROR]}).drop_null().to_pylist()
        if failed:
            self._failures.append(pa.Table.from_pylist(failed, ENTRY))
        errors = pc.coalesce(reasons, predictions[ERROR])
        return predictions.set_column(predictions.schema.get_field_index(ERROR), ERROR, errors).drop_columns(REUSED)


def _blanked(keys: Column, where: Column) -> Column:
    return pc.if_else(where, None, keys)
