"""The driver's side of a run while the cluster works: it keeps the lease alive, reports progress and stops workers."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

from sortyard.engine.dispatcher import landing_seconds
from sortyard.errors import Interrupted, SortyardError
from sortyard.steps.run import Run, new_run_id
from sortyard.store.files import list_names
from sortyard.store.lease import Lease
from sortyard.store.spend import Tally, add_up

Progress = Callable[[Tally, int], None]
"""Told the attempt's tally and the number of distinct rows, twice a second. It may raise to stop the run."""

ALIVE_SECONDS = 5
CLOSING_SECONDS = 1.5
"""What a worker needs, beyond the wait for its replies, to hear of a stop and to save."""

log = logging.getLogger(__name__)


def live_attempts(run: Run) -> list[tuple[str, str]]:
    """(attempt, run id) of every attempt at this job and date whose driver is alive, oldest first."""
    day = run.folder.parent
    attempts = [(attempt, id_) for id_ in list_names(day) for attempt in list_names(day / id_ / "attempts")]
    return sorted(
        pair for pair in attempts if Lease(day / pair[1] / "attempts" / pair[0]).renewed_within(ALIVE_SECONDS)
    )


class Attempt:
    """One try of a run's classify step."""

    def __init__(self, run: Run) -> None:
        self.run, self.id = run, new_run_id()
        self.lease = run.lease(self.id)
        self.folder = self.lease.folder
        self.spender = f"{run.id}.{self.id}."
        self._account = run.account

    def tally(self) -> Tally:
        return add_up(claim.tally for claim in self._account.claims(self.spender).values())

    def watch[T](self, work: Callable[[], T], tick: Callable[[], None]) -> T:
        """Do work that spends on another thread, since this one must stay free to hear signals."""
        result: Future[T] = Future()

        def do_work() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        with self.stopping_workers():
            threading.Thread(target=do_work, daemon=True).start()
            while not wait([result], timeout=0.5).done:
                tick()
            tick()
            if reason := self.lease.revoked():
                raise reason
            return result.result()

    @contextmanager
    def stopping_workers(self, inner: Run | None = None) -> Iterator[None]:
        """If the block fails, stop the workers and wait for them, and for any attempts at runs such as `inner`."""
        try:
            yield
        except BaseException as error:
            self._stop_workers(error, inner)
            raise

    def _stop_workers(self, cause: BaseException, inner: Run | None) -> None:
        """Wait as long as they do for the replies that are paid for. A signal meanwhile shortens the wait."""
        error = cause if isinstance(cause, SortyardError) else Interrupted("the driver stopped the run")
        try:
            self.lease.revoke(error)
            give_up_at = time.monotonic() + landing_seconds(error) + CLOSING_SECONDS * (2 if inner else 1)
            while (self._spending() or (inner and live_attempts(inner))) and time.monotonic() < give_up_at:
                time.sleep(0.05)
        except Interrupted as signal:
            self._stop_workers(signal, inner)
            raise

    def _spending(self) -> bool:
        return any(claim.live for claim in self._account.claims(self.spender).values())


@contextmanager
def begin_attempt(run: Run) -> Iterator[Attempt]:
    """Hold a lease for the length of the block, and start only after earlier attempts at the date have ended."""
    attempt, ended = Attempt(run), threading.Event()

    def keep_alive() -> None:
        while not ended.wait(1):
            try:
                attempt.lease.renew()
            except OSError as error:  # Workers put up with a gap, and stop by themselves if it lasts.
                log.warning("Cannot renew the run's lease: %s", error)

    attempt.lease.renew()
    keeper = threading.Thread(target=keep_alive, daemon=True)
    keeper.start()
    try:
        # Side by side they would buy the same rows twice.
        waited_for = None
        while earlier := [id_ for other, id_ in live_attempts(run) if other < attempt.id]:
            if waited_for != earlier[0]:
                log.info("Waiting for run %s of the same date to end.", waited_for := earlier[0])
            time.sleep(0.25)
        yield attempt
    finally:
        ended.set()
        keeper.join()
        attempt.lease.release()
