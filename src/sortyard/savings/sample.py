"""Draws the rows that an audit looks at. Only their texts are read, however many rows the run has."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sortyard.labelling.desk import Row
from sortyard.labelling.keys import Column, input_texts
from sortyard.store.segments import prefixes

STUDY_ROWS = TEST_ROWS = 20_000
DRAWS = 10_000
MOST_TESTED_SHARE = 0.5
HEAVY_SHARE, HEAVY_ROWS = 0.005, 10

type Inputs = Callable[[np.ndarray], Sequence[Column]]
"""Reads the input columns at ascending row positions."""


class Population:
    """A run's non-blank rows, duplicates included, in an order that does not depend on the input's."""

    def __init__(self, keys: Column) -> None:
        self._keys = keys
        chunks = keys.chunks if isinstance(keys, pa.ChunkedArray) else [keys]
        heads = np.concatenate([np.empty(0, np.int64), *(prefixes(chunk.drop_null()) for chunk in chunks)])
        order = np.argsort(heads)
        heads = heads[order]
        self._positions = np.flatnonzero(pc.is_valid(keys).to_numpy(zero_copy_only=False))[order]
        self.rows, self.digest = len(heads), hashlib.sha256(heads.astype("<i8", copy=False).data).hexdigest()[:32]
        starts = np.flatnonzero(np.diff(heads, prepend=-1))
        self.distinct = len(starts)
        self._heavy = starts[np.diff(starts, append=self.rows) >= max(HEAVY_ROWS, HEAVY_SHARE * self.rows)]

    def sample(self, inputs: Inputs, seed: int) -> "Sample":
        # Not by key order: that is the same every day, and would give a repeated text one chance rather than many.
        random = np.random.default_rng(seed)
        most_share = min(MOST_TESTED_SHARE, TEST_ROWS / self.rows)
        parts = [
            self._heavy,
            random.choice(self.rows, min(self.rows, STUDY_ROWS), replace=False),
            random.integers(self.rows, size=DRAWS),
            random.choice(self.rows, random.binomial(self.rows, most_share), replace=False),
        ]
        positions = np.unique(self._positions[np.concatenate(parts)])
        columns = inputs(positions)
        keys = self._keys.take(positions).cast(pa.binary()).to_pylist()
        rows = [Row(0, key, values) for key, values in zip(keys, input_texts(columns), strict=True)]
        heavy, study, draws, test = ([rows[at] for at in positions.searchsorted(self._positions[p])] for p in parts)
        tickets = random.uniform(0, most_share, len(test)).tolist()
        return Sample(self.rows, self.distinct, heavy, study, draws, list(zip(tickets, test, strict=True)), most_share)


@dataclass(frozen=True)
class Sample:
    """Three independent samples of rows, so that nothing learnt from one biases a test on another."""

    rows: int
    distinct: int
    heavy: list[Row]
    """Texts so common that one wrong answer would eat into the tolerance. They get one-row calls."""
    study: list[Row]
    """Without replacement, in random order: for choosing a pack size and for teaching the student."""
    draws: list[Row]
    """With replacement: for testing packs."""
    tickets: list[tuple[float, Row]]
    most_share: float

    def tested(self, share: float) -> list[Row]:
        """For testing the student: each row of the run is here with probability `share`, up to `most_share`."""
        return [row for ticket, row in self.tickets if ticket < share]

    @property
    def everything(self) -> list[Row]:
        return distinct([*self.heavy, *self.study, *self.draws, *self.tested(1)])


def distinct(rows: Sequence[Row]) -> list[Row]:
    return list({row.key: row for row in rows}.values())
