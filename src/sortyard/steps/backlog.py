"""The distinct rows that a run still has to buy: its staged rows, less those that the ledger answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sortyard.labelling.columns import KEY
from sortyard.labelling.keys import Column, input_texts
from sortyard.labelling.label import Order
from sortyard.store.parquet import read_parquet
from sortyard.store.segments import ENTRY, prefixes

ROWS_PER_LOOKUP = 250_000
SIZED = pa.schema([("key", pa.binary()), ("characters", pa.int64())])
KEPT = ["source", "input_tokens", "output_tokens", "answered_at"]
BOUGHT = pa.schema([*map(ENTRY.field, KEPT), SIZED.field("characters")])


@dataclass(frozen=True)
class Backlog:
    missing: pa.Table
    """The `key` and `characters` of each row to buy, in key order. A row too long to be sent is left out."""
    rows_held: int
    entries: pa.Table
    """What the ledger holds on any of the rows, with their `characters`. Answers are left out."""

    @property
    def bought_alone(self) -> pa.Table:
        return self.entries.filter((pc.field("source") == "model") & (pc.field("input_tokens") > 0))

    @property
    def characters(self) -> np.ndarray:
        return self.missing["characters"].to_numpy()


def sized_rows(keys: Column, inputs: Sequence[Column]) -> pa.Table:
    characters = np.zeros(len(keys), np.int64)
    for column in inputs:
        if pa.types.is_string(column.type):
            characters += np.asarray(pc.utf8_length(column).fill_null(0))
        else:
            characters += np.array([len(text) for (text,) in input_texts([column])], np.int64)
    return pa.table([keys, characters], schema=SIZED).drop_null()


def staged_keys(staged: Path) -> pa.ChunkedArray:
    return pa.chunked_array([batch[KEY].cast(pa.binary()) for batch in read_parquet(staged, [KEY])], pa.binary())


def staged_sizes(staged: Path, input_columns: Sequence[str]) -> pa.Table:
    """Reads the text a batch at a time, and keeps only its length."""
    batches = read_parquet(staged, list(dict.fromkeys([KEY, *input_columns])))
    sizes = [sized_rows(batch[KEY], [batch[name] for name in input_columns]) for batch in batches]
    return pa.concat_tables([SIZED.empty_table(), *sizes])


def find_backlog(order: Order, sizes: pa.Table) -> Backlog:
    distinct = sizes.take(np.unique(prefixes(sizes["key"]), return_index=True)[1])
    missing, bought, rows_held = [SIZED.empty_table()], [BOUGHT.empty_table()], 0
    # In key order, so that each lookup reads only its own part of the ledger.
    for start in range(0, len(distinct), ROWS_PER_LOOKUP):
        rows = distinct.slice(start, ROWS_PER_LOOKUP)
        entries = order.ledger.lookup(rows["key"])
        lacking = rows.filter(pc.invert(pc.is_in(rows["key"], order.strategy.usable(entries)["key"])))
        rows_held += len(rows) - len(lacking)
        missing.append(lacking.filter(pc.field("characters") <= order.max_row_characters))
        characters = rows["characters"].take(pc.index_in(entries["key"], rows["key"]))
        bought.append(entries.select(KEPT).append_column("characters", characters))
    return Backlog(pa.concat_tables(missing), rows_held, pa.concat_tables(bought))
