"""The engine's face: ask, and get an answer or the reason why there is none."""

import asyncio
import random
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import orjson

from sortyard.engine.collector import collecting_rarely
from sortyard.engine.dispatcher import Dispatcher, Flight, set_within
from sortyard.engine.endpoint import Endpoint
from sortyard.engine.form import Form
from sortyard.engine.governor import MAX_WINDOW
from sortyard.engine.patience import patiently
from sortyard.engine.purse import Purse
from sortyard.engine.replies import (
    MAYBE_BILLED,
    Completion,
    Refusal,
    advice,
    judge,
    read_completion,
    retry_after_seconds,
)
from sortyard.engine.transport import NotSent, Response, Transport, Unanswered
from sortyard.errors import EndpointError, SortyardError, UnexpectedError
from sortyard.store.board import Board, Note
from sortyard.store.home import Home
from sortyard.store.lease import Lease
from sortyard.store.spend import Cap

BEAT_SECONDS = 0.5
MAX_FAULTS = 6
MAX_REQUEST_BYTES = 4_000_000


class RequestFailed(Exception):
    """This request cannot be answered; others can go on."""


class Unreadable(RequestFailed):
    """The model replied, but not in the form that was asked for."""


class Answer[T](NamedTuple):
    value: T
    input_tokens: int
    """Of all replies that it took, as are `output_tokens`."""
    output_tokens: int


@dataclass(frozen=True)
class Terms:
    """What an engine works under. It holds credentials, so it is pickled to workers and never saved."""

    endpoint: Endpoint
    home: Home
    caps: Sequence[Cap]
    spender: str = ""
    """Starts the names of the engines' claims, so that one run's spending can be told from another's."""
    lease: Lease | None = None


class Engine:
    """Use as `async with Engine(terms) as engine`. After a SortyardError, every further `ask` raises it too."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        name = terms.spender + uuid.uuid4().hex[:12]
        self._purse = Purse(terms.caps, name)
        self.tally = self._purse.tally
        stated = any(limit for _, limit in terms.endpoint.model.limits)
        self._board = Board(terms.home.quota(terms.endpoint.quota_name), name) if stated else None
        self._closing = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._started = (time.monotonic(), time.thread_time())
        self._transport = Transport(self.terms.endpoint)
        self._dispatcher = Dispatcher(self.terms.endpoint, self._transport, self._purse)
        if self._board:
            # Give the others a beat to make room before taking a share.
            if any(note.competing for note in await self._post(self._board, sending=True)):
                await asyncio.sleep(BEAT_SECONDS)
            self._dispatcher.governor.join(await patiently(self._board.others))
        await self._check_lease()
        self._beating = asyncio.create_task(self._beat())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        await self._beating
        await self._transport.close()
        self._count_time()
        await self._purse.close()
        if self._board:
            await self._post(self._board, sending=False)

    def halt(self, error: SortyardError) -> None:
        self._dispatcher.halt(error)

    async def each[T](self, items: Iterable[T], handle: Callable[[T], Awaitable[object]]) -> None:
        """Handle all items, in order and as many at once as can be of use."""
        waiting = iter(items)
        failures: list[Exception] = []

        async def work(first: T) -> None:
            try:
                await handle(first)
                for item in waiting:
                    await handle(item)
            except Exception as error:
                # Cancelling the others would throw away the replies that they have paid for.
                failures.append(error)
                self.halt(error if isinstance(error, SortyardError) else UnexpectedError(repr(error)))

        with collecting_rarely():
            async with asyncio.TaskGroup() as group:
                for _, item in zip(range(MAX_WINDOW + 100), waiting, strict=False):
                    group.create_task(work(item))
        if failures:
            raise failures[0]

    async def ask[T](
        self, form: Form, text: str, parse: Callable[[str], T], tries: int = 2, retry: bool = False
    ) -> Answer[T]:
        """Send `text` as the last message until `parse` accepts a reply, or has raised ValueError `tries` times."""
        content = orjson.dumps(text)
        if len(content) > MAX_REQUEST_BYTES:
            raise RequestFailed(f"too long: a request may hold {MAX_REQUEST_BYTES:,} bytes")
        dispatcher = self._dispatcher
        input_tokens = output_tokens = least_tokens = faults = setbacks = token_refusals = 0
        leeway = 1.0
        while True:
            flight = await dispatcher.admit(form, content, least_tokens, leeway, retry)
            retry = True
            outcome = await self._exchange(flight, content)
            if isinstance(outcome, Completion):
                input_tokens += outcome.usage[0] if outcome.usage else 0
                output_tokens += outcome.usage[1] if outcome.usage else 0
                if outcome.cut_off:
                    if flight.max_tokens >= form.ceiling:
                        raise RequestFailed(f"cut off at {form.ceiling} tokens; raise `model.parameters.max_tokens`")
                    least_tokens, leeway = 4 * flight.max_tokens, 4 * leeway
                    continue
                try:
                    return Answer(parse(outcome.text), input_tokens, output_tokens)
                except ValueError as error:
                    if (tries := tries - 1) <= 0:
                        raise Unreadable(f"unreadable reply: {error}") from None
                    continue
            refusal, message = outcome
            if refusal is Refusal.ROW:
                raise RequestFailed(f"refused: {message}")
            if refusal is Refusal.TOKEN and self._transport.can_renew and token_refusals < 2:
                token_refusals += 1
                if flight.sent_at >= self._transport.signed_in_at:
                    self._transport.expire()
            elif refusal in (Refusal.TOKEN, Refusal.JOB):
                self.halt(EndpointError(f"{self.terms.endpoint.name} at {self.terms.endpoint.url} says {message}"))
            elif refusal is not Refusal.THROTTLED:
                if not setbacks:
                    dispatcher.health.another_row_failed()
                if refusal is Refusal.FAULT and not dispatcher.health.down:
                    faults += 1
                    if faults >= MAX_FAULTS or dispatcher.health.overdue(time.monotonic()):
                        raise RequestFailed(f"failed on every try: {message}")
                if flight.deadline and flight.deadline.expired():
                    leeway *= 2
                setbacks = min(setbacks + 1, 6)
                await dispatcher.pause(0.125 * 2**setbacks * random.uniform(0.5, 1))

    async def _exchange(self, flight: Flight, content: bytes) -> Completion | tuple[Refusal, str]:
        dispatcher, tally = self._dispatcher, self.tally
        usage: tuple[int, int] | None = None
        tally.requests += 1
        try:
            async with asyncio.timeout(None) as flight.deadline:
                response = await self._transport.send(flight.form.body(content, flight.max_tokens))
            if response.status != 200:
                usage = None if response.status in MAYBE_BILLED else (0, 0)
                return self._refused(flight, response)
            completion = read_completion(response.body)
            if usage := completion.usage:
                flight.form.learn(content, *usage)
            now = time.monotonic()
            tally.replies += 1
            tally.reply_seconds += (seconds := now - flight.sent_at)
            flight.form.reply_seconds.add(seconds)
            dispatcher.window.replied(seconds, len(dispatcher.flights))
            dispatcher.health.answered(now)
            return completion
        except NotSent as error:
            tally.requests -= 1
            usage = (0, 0)
            dispatcher.health.failed(flight.sent_at, str(error), reached=False)
            return Refusal.UNAVAILABLE, str(error)
        except (Unanswered, TimeoutError) as error:
            tally.requests_unanswered += 1
            message = str(error) or f"no reply in {time.monotonic() - flight.sent_at:.0f} s"
            dispatcher.health.failed(flight.sent_at, message)
            return Refusal.UNAVAILABLE if dispatcher.halted else Refusal.FAULT, message
        finally:
            dispatcher.land(flight, usage)

    def _refused(self, flight: Flight, response: Response) -> tuple[Refusal, str]:
        text = response.body.decode(errors="replace")
        refusal, health = judge(response.status, text), self._dispatcher.health
        message = f"HTTP {response.status}: {self._transport.quote(text)}"
        if refusal is Refusal.THROTTLED:
            self.tally.requests_throttled += 1
            health.failed(flight.sent_at, message)
            self._dispatcher.governor.throttled(time.monotonic(), text, retry_after_seconds(response.retry_after, text))
        elif refusal in (Refusal.UNAVAILABLE, Refusal.FAULT):
            health.failed(flight.sent_at, message)
        elif refusal is Refusal.ROW:
            health.answered(time.monotonic())
        else:
            message += f"; {advice(response.status, text)}"
        return refusal, message

    async def _beat(self) -> None:
        while not await set_within(self._closing, BEAT_SECONDS):
            self._dispatcher.cut_stalled()
            self._count_time()
            try:
                await self._check_lease()
                await self._purse.beat()
                if self._board:
                    self._dispatcher.governor.share_with(await self._post(self._board, self._dispatcher.sending))
            except OSError as error:
                self.halt(UnexpectedError(f"cannot use the home folder: {error}"))

    async def _check_lease(self) -> None:
        if self.terms.lease and (reason := await asyncio.to_thread(self.terms.lease.reason_to_stop)):
            self.halt(reason)

    async def _post(self, board: Board, sending: bool) -> list[Note]:
        await patiently(board.post, Note(sending, self._dispatcher.governor.fill(time.monotonic()), time.time()))
        return await patiently(board.others)

    def _count_time(self) -> None:
        self.tally.engine_seconds = time.monotonic() - self._started[0]
        self.tally.cpu_seconds = time.thread_time() - self._started[1]
