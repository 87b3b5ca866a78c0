"""Labels a table of inputs."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sortyard.engine.engine import Engine, Terms
from sortyard.labelling.columns import BLANK, REUSED, predicted_columns, prediction_schema
from sortyard.labelling.desk import Desk, Row
from sortyard.labelling.exact import Exact
from sortyard.labelling.keys import ROWS_PER_SLICE, Column, input_texts
from sortyard.program import Program
from sortyard.store.ledger import Ledger


class Strategy(Protocol):
    """A way to buy answers. It is pickled to the workers."""

    def usable(self, entries: pa.Table) -> pa.Table:
        """The ledger entries that may be served. Of several for one key, the first is."""

    async def buy(self, program: Program, desk: Desk, rows: Iterator[Row]) -> None:
        """Hand the desk an answer or a failure for every row. Rows come in key order, which is a random order."""


@dataclass(frozen=True)
class Order:
    """All that a worker needs to label rows."""

    program: Program
    terms: Terms
    max_error_rate: float
    max_row_characters: int
    strategy: Strategy = field(default_factory=Exact)
    since_ms: int | None = None
    """When the audit for these rows began. What it bought is in the ledger, but does not count as reused."""
    rows_recalled: int = 0
    """Held rows that were taken out beforehand. Without them, those that failed last time would look like all rows."""

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.terms.home.ledger(self.terms.endpoint.identity(self.program.digest)))

    @property
    def schema(self) -> pa.Schema:
        return prediction_schema(self.program.outputs).append(pa.field(REUSED, pa.bool_()))


def program_version(program: Program) -> str:
    return program.digest[:12]


async def label(order: Order, keys: Column, inputs: Sequence[Column]) -> pa.Table:
    """One row of `order.schema` for each row given. Equal keys are bought once, and null keys are blank rows."""
    keys = keys.cast(pa.binary())
    distinct = pc.unique(keys).drop_null()
    held = order.strategy.usable(await asyncio.to_thread(order.ledger.lookup, distinct))
    missing = distinct.filter(pc.invert(pc.is_in(distinct, held["key"]))).sort()
    async with (
        Engine(order.terms) as engine,
        Desk(engine, order.ledger, order.max_error_rate, order.rows_recalled) as desk,
    ):
        reused = _reused(order, distinct, held)
        engine.tally.rows_reused += len(reused)
        if len(missing):
            rows = _rows(order, desk, missing, pc.index_in(missing, keys), inputs)
            await order.strategy.buy(order.program, desk, rows)
    return _predictions(order, keys, pa.concat_tables([held, order.strategy.usable(desk.entries)]), reused, desk.errors)


def recall(order: Order, keys: pa.Array) -> pa.Table:
    """As `label`, for distinct keys, from the ledger alone. A row that it lacks has neither a source nor an error."""
    filled = keys.drop_null()
    held = order.strategy.usable(order.ledger.lookup(filled))
    return _predictions(order, keys, held, _reused(order, filled, held), {})


def _reused(order: Order, distinct: pa.Array, held: pa.Table) -> pa.Array:
    served_at = held["answered_at"].cast(pa.int64()).take(pc.index_in(distinct, held["key"]))
    return distinct.filter(pc.is_valid(served_at) if order.since_ms is None else pc.less(served_at, order.since_ms))


def _rows(order: Order, desk: Desk, keys: pa.Array, places: pa.Array, inputs: Sequence[Column]) -> Iterator[Row]:
    # Arrow would join the chunks anew for each `take`.
    inputs = [column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column for column in inputs]
    for start in range(0, len(keys), ROWS_PER_SLICE):
        texts = input_texts([column.take(places.slice(start, ROWS_PER_SLICE)) for column in inputs])
        pairs = zip(keys.slice(start, ROWS_PER_SLICE).to_pylist(), texts, strict=True)
        for place, (key, values) in enumerate(pairs, start):
            row = Row(place, key, values)
            if sum(map(len, values)) > order.max_row_characters:
                desk.failed(row, f"too long: over `input.max_row_characters` ({order.max_row_characters:,})")
            else:
                yield row


def _predictions(order: Order, keys: Column, entries: pa.Table, reused: pa.Array, errors: dict[bytes, str]) -> pa.Table:
    at = pc.index_in(keys, entries["key"])
    reasons = pa.array(list(errors.values()), pa.string()).take(pc.index_in(keys, pa.array(list(errors), pa.binary())))
    columns = [
        *(column.take(at) for column in predicted_columns(entries["answer"].combine_chunks(), order.program.outputs)),
        pc.if_else(pc.is_null(keys), BLANK, reasons),
        entries["source"].take(at),
        pa.array([program_version(order.program)]).take(np.zeros(len(keys), np.int8)),
        pc.is_in(keys, reused),
    ]
    return pa.table(columns, schema=order.schema)
