"""The strategy that an audit has certified: the student where it is sure, and packs for the rest."""

import asyncio
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sortyard.labelling.desk import Desk, Row
from sortyard.labelling.exact import Exact
from sortyard.program import Program
from sortyard.savings.pack_prompt import pack_tag
from sortyard.savings.packs import UNMEASURED_TOKENS, PackAsker, in_packs
from sortyard.savings.student import Student, features

ROWS_PER_GUESS = 2048


@dataclass(frozen=True)
class Mix:
    """It holds for the rows that were audited, and for no others."""

    pack_size: int = 1
    output_tokens_per_row: float = 0
    certificate: str = ""
    """Names the audit. The student's answers are served under no other."""
    student: Student | None = None
    floors: Sequence[float] = ()
    """For each of the student's answers, the confidence that a row has to pass."""

    def usable(self, entries: pa.Table) -> pa.Table:
        kinds = (("pack", pack_tag(self.pack_size)), ("student", self.certificate))
        cheap = (
            entries.filter((pc.field("source") == source) & (pc.field("certificate") == name)) for source, name in kinds
        )
        return pa.concat_tables([Exact().usable(entries), *cheap])

    async def buy(self, program: Program, desk: Desk, rows: Iterator[Row]) -> None:
        left = await self._ask_student(self.student, desk, rows) if self.student else list(rows)
        if self.pack_size == 1:
            return await Exact().buy(program, desk, iter(left))
        # Key order would seat a row beside the same neighbours on every retry.
        random.shuffle(left)
        asker = PackAsker(desk, program, self.pack_size, self.output_tokens_per_row or UNMEASURED_TOKENS)
        packs = in_packs(_renumbered(left), self.pack_size)
        await desk.engine.each(packs, asker.settle)

    async def _ask_student(self, student: Student, desk: Desk, rows: Iterator[Row]) -> list[Row]:
        left = []
        for batch in batched(rows, ROWS_PER_GUESS):
            matrix = await asyncio.to_thread(features, [row.values for row in batch])
            guesses, confidences = student.guess(matrix)
            for row, guess, sure in zip(batch, guesses, confidences > np.asarray(self.floors)[guesses], strict=True):
                if sure:
                    desk.answered(row, student.answers[guess], 0, 0, "student", self.certificate)
                else:
                    left.append(row)
        return _renumbered(left)


def _renumbered(rows: Sequence[Row]) -> list[Row]:
    """The desk spots a run in which every row fails by their places, which have to follow the order of asking."""
    return [Row(place, row.key, row.values) for place, row in enumerate(rows)]
