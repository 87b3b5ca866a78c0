"""One `.classify()` or `.udf()`: a run with a budget of its own, and no date to publish."""

import atexit
import datetime as dt
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sortyard.engine.endpoint import Endpoint
from sortyard.engine.engine import Terms
from sortyard.errors import BudgetSpent
from sortyard.job import Job
from sortyard.labelling.label import Order
from sortyard.labelling.progress import ProgressBar
from sortyard.program import Program
from sortyard.steps.run import Run
from sortyard.steps.watch import Attempt, begin_attempt
from sortyard.store.files import write_json
from sortyard.store.home import Home
from sortyard.store.spend import Account


@dataclass(frozen=True)
class Call(Run):
    @classmethod
    def begin(cls, job: Job, home: Home) -> "Call":
        """Its folder lasts until the process ends. `sortyard prune --runs` finds those of killed processes."""
        call = cls(job, dt.datetime.now(dt.UTC).date(), home)
        write_json(call.folder / "call.json", {"format": 1})
        atexit.register(call.discard)
        return call

    @property
    def folder(self) -> Path:
        # Under a parent of its own, since runs that share one take turns.
        return self.home.runs(self.job.name) / f"call-{self.id}" / "work"

    @property
    def account(self) -> Account:
        return Account(self.home.spend(self.job.name, f"call-{self.id}"))

    def discard(self) -> None:
        shutil.rmtree(self.folder.parent, ignore_errors=True)
        atexit.unregister(self.discard)


def exact_order(run: Run, program: Program, endpoint: Endpoint, attempt: Attempt | None = None) -> Order:
    terms = Terms(endpoint, run.home, run.caps, *((attempt.spender, attempt.lease) if attempt else ()))
    return Order(program, terms, run.job.gate.max_error_rate, run.job.input.max_row_characters)


@dataclass(frozen=True)
class Buyer:
    order: Order
    attempt: Attempt
    bar: ProgressBar | None
    rows: int

    def watch[T](self, work: Callable[[], T]) -> T:
        """Work on another thread, so that a running event loop is no obstacle and an interrupt is heard at once."""
        return self.attempt.watch(work, lambda: self.bar(self.attempt.tally(), self.rows) if self.bar else None)


@contextmanager
def purchasing(call: Call, program: Program, endpoint: Endpoint, rows: int, progress: bool) -> Iterator[Buyer]:
    """Buy answers for at most `rows` distinct rows. However the block ends, what was bought is in the ledger."""
    with begin_attempt(call) as attempt, ProgressBar(always=True) as bar:
        order = exact_order(call, program, endpoint, attempt)
        try:
            yield Buyer(order, attempt, bar if progress else None, rows)
        except BudgetSpent as error:
            done = attempt.tally().rows_done
            raise BudgetSpent(
                f"stopped after {done:,} of {rows:,} distinct rows: {error}. The answers are kept, and each call has "
                "a budget of its own: call again to go on, or raise `budget_usd`."
            ) from None
    order.ledger.compact()
