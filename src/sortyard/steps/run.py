"""One job on one date, and the folder through which its steps talk."""

import datetime as dt
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sortyard.errors import Interrupted, SortyardError
from sortyard.job import Job
from sortyard.store.files import read_json, write_bytes
from sortyard.store.home import Home
from sortyard.store.lease import Lease
from sortyard.store.spend import Account, Cap

STEPS = ("stage", "classify", "validate")


def new_run_id() -> str:
    """Sorts by time."""
    return f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S%f}"[:-3] + f"-{uuid.uuid4().hex[:6]}"


class Outcome(BaseModel):
    """How the latest try of a step ended."""

    status: str = "running"
    error: str | None = None
    started_at: float
    seconds: float = 0
    """Over all tries."""


@dataclass(frozen=True)
class Run:
    job: Job
    date: dt.date
    home: Home = field(default_factory=Home.default)
    id: str = field(default_factory=new_run_id)
    preview: bool = False
    """A preview is labelled and gated, and never published."""
    shared_caps: tuple[Cap, ...] = ()
    """Caps beside the date's own, such as a backfill's."""

    @property
    def folder(self) -> Path:
        return self.home.runs(self.job.name) / self.date.isoformat() / self.id

    @property
    def staged(self) -> Path:
        return self.folder / "staged"

    @property
    def caps(self) -> tuple[Cap, ...]:
        return Cap(self.account.folder, self.job.budget_usd), *self.shared_caps

    @property
    def account(self) -> Account:
        return Account(self.home.spend(self.job.name, self.date.isoformat()))

    def ticket(self) -> dict[str, Any]:
        """The run as plain JSON, for another task or machine. It holds no secret."""
        return {
            "job": self.job.model_dump(mode="json", exclude_defaults=True),
            "date": self.date.isoformat(),
            "id": self.id,
            "preview": self.preview,
            "shared_caps": [[cap.folder.name, cap.usd, cap.name] for cap in self.shared_caps],
        }

    @classmethod
    def from_ticket(cls, ticket: dict[str, Any], home: Home) -> "Run":
        job = Job.model_validate(ticket["job"])
        caps = tuple(Cap(home.spend(job.name, account), usd, name) for account, usd, name in ticket["shared_caps"])
        return cls(job, dt.date.fromisoformat(ticket["date"]), home, ticket["id"], ticket["preview"], caps)

    def lease(self, attempt: str) -> Lease:
        return Lease(self.folder / "attempts" / attempt)

    def save(self, name: str, content: BaseModel) -> None:
        write_bytes(self.folder / f"{name}.json", content.model_dump_json(indent=2).encode())

    def load[Saved: BaseModel](self, name: str, kind: type[Saved]) -> Saved | None:
        content = read_json(self.folder / f"{name}.json")
        return None if content is None else kind.model_validate(content)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Write down how long a step takes and how it ends, for the record."""
        started = time.time()
        earlier = self.load(f"steps/{name}", Outcome) or Outcome(started_at=started)
        outcome = Outcome(started_at=earlier.started_at, seconds=earlier.seconds)
        self.save(f"steps/{name}", outcome)
        try:
            yield
            outcome.status = "done"
        except BaseException as error:
            known = isinstance(error, SortyardError)
            outcome.status = error.status if known else "failed" if isinstance(error, Exception) else Interrupted.status  # type: ignore[attr-defined]
            outcome.error = str(error) if known else f"{type(error).__name__}: {error}"[:2000]
            raise
        finally:
            outcome.seconds += time.time() - started
            self.save(f"steps/{name}", outcome)
