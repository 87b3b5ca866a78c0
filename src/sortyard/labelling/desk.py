"""Where a strategy hands in each row's outcome. Answers reach the ledger within a second."""

import asyncio
import time
from collections import Counter
from typing import NamedTuple, Self

import pyarrow as pa

from sortyard.engine.dispatcher import set_within
from sortyard.engine.engine import Engine
from sortyard.engine.patience import patiently
from sortyard.errors import EndpointError, UnexpectedError
from sortyard.store.ledger import Ledger
from sortyard.store.segments import ENTRY, Segment

SAVE_SECONDS = 1
BLOCK_ROWS, BLOCK_FAILURES = 50, 45


class Row(NamedTuple):
    place: int
    """Counts the rows to buy, in the order that they are handed out."""
    key: bytes
    values: tuple[str, ...]


class Desk:
    def __init__(self, engine: Engine, ledger: Ledger, max_error_rate: float, rows_recalled: int = 0) -> None:
        self.engine, self.ledger = engine, ledger
        self.errors: dict[bytes, str] = {}
        self._max_error_rate, self._rows_recalled = max_error_rate, rows_recalled
        self._unsaved: list[tuple[object, ...]] = []
        self._entries = [ENTRY.empty_table()]
        self._segments: list[Segment] = []
        self._failures_by_block: Counter[int] = Counter()
        self._closing, self._writing = asyncio.Event(), asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._saving = asyncio.create_task(self._keep_saving())
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._closing.set()
        await self._saving
        await self._save()
        if not failure and len(self._segments) > 1:
            await asyncio.to_thread(self.ledger.merge, self._segments)

    @property
    def entries(self) -> pa.Table:
        return pa.concat_tables(self._entries)

    async def saved(self) -> pa.Table:
        """All entries so far, in the order that they were handed in, once the ledger has them."""
        await self._save()
        return self.entries

    def answered(
        self,
        row: Row,
        answer: str,
        input_tokens: int,
        output_tokens: int,
        source: str = "model",
        certificate: str | None = None,
    ) -> None:
        now_ms = int(time.time() * 1000)
        self._unsaved.append((row.key, answer, source, certificate, input_tokens, output_tokens, now_ms))
        self.engine.tally.rows_answered += 1

    def failed(self, row: Row, reason: str) -> None:
        tally = self.engine.tally
        self.errors[row.key] = reason
        tally.rows_failed += 1
        # By block, not by arrival: refusals come back long before answers do.
        block = row.place // BLOCK_ROWS
        self._failures_by_block[block] += 1
        past_the_gate = tally.rows_failed > self._max_error_rate * (tally.rows_done + self._rows_recalled)
        if self._failures_by_block[block] >= BLOCK_FAILURES and past_the_gate:
            self.engine.halt(EndpointError(f"nearly every row fails, so the run stopped early; the last one: {reason}"))

    async def _keep_saving(self) -> None:
        while not await set_within(self._closing, SAVE_SECONDS):
            try:
                await self._save()
            except OSError as error:
                self.engine.halt(UnexpectedError(f"cannot write to the ledger: {error}"))

    async def _save(self) -> None:
        async with self._writing:
            if count := len(self._unsaved):
                entries = pa.table([list(column) for column in zip(*self._unsaved, strict=True)], schema=ENTRY)
                self._segments.append(await patiently(self.ledger.append, entries))
                self._entries.append(entries)
                del self._unsaved[:count]
