"""Starts a job's streaming query, and keeps it going through spent budgets and outages."""

import datetime as dt
import logging
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark.errors import PySparkException

from sortyard.engine.endpoint import Endpoint
from sortyard.errors import BudgetSpent, EndpointDown, JobError, UnexpectedError
from sortyard.job import Job
from sortyard.job.block import is_url
from sortyard.program import Program
from sortyard.spark.session import Cluster
from sortyard.spark.shards import Site, attach
from sortyard.steps.run import Run
from sortyard.steps.watch import ALIVE_SECONDS, Attempt, begin_attempt, live_attempts
from sortyard.store.files import list_names
from sortyard.store.home import Home
from sortyard.stream.batch import Batch, today
from sortyard.stream.delta_source import ColumnsChanged
from sortyard.stream.handler import Handler
from sortyard.stream.journal import Journal
from sortyard.stream.sink import FolderSink, output_of, sink_of
from sortyard.stream.source import Source
from sortyard.stream.summary import Summary

OUTAGE_PAUSE_SECONDS = 30
QUERY_TRIES = 5
"""Without a batch being published in between."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session(Run):
    """One process's time with a stream."""

    @classmethod
    def begin(cls, job: Job, home: Home) -> "Session":
        return cls(job, today(), home)

    @property
    def journal(self) -> Journal:
        return Journal.of(self.home, self.job.name)

    @property
    def folder(self) -> Path:
        return self.journal.folder / "sessions" / self.id

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Refuse to run beside another session. One that was killed looks alive for a few seconds more."""
        give_up_at = time.monotonic() + ALIVE_SECONDS + 1
        while live_attempts(self):
            if time.monotonic() > give_up_at:
                raise JobError(f"the stream of {self.job.name} is already running; stop that one first")
            time.sleep(0.25)
        try:
            with begin_attempt(self):
                yield
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True)
class _Leg(Session):
    """One query. Its lease is its own, since a revoked lease cannot be taken up again."""

    @property
    def folder(self) -> Path:
        return super().folder / "legs" / "current"


def run_stream(
    session: Session, cluster: Cluster, endpoint: Endpoint, program: Program, summary: Summary, available_now: bool
) -> None:
    """Fills `summary` as batches end. A continuous stream only ever leaves by an error, such as Interrupted."""
    source = Source.of(session.job)
    leg = _Leg(session.job, session.date, session.home, session.id, shared_caps=session.shared_caps)
    with session.alone():
        _require_own_table(session, cluster, source)
        if cluster.remote:
            attach(cluster.spark, Site.here(session.journal.folder, endpoint), cluster.slots)
        if available_now and source.is_folder:
            time.sleep(source.settings.settle_seconds)  # So that a file that was written just before counts.
        mishaps: Counter[int] = Counter()
        try:
            while True:
                try:
                    with begin_attempt(leg) as attempt:
                        handler = Handler(leg, source, program, endpoint, attempt.lease, cluster.slots)
                        _follow(attempt, handler, cluster, summary, available_now)
                    return
                except PySparkException as error:
                    # A lost or slow worker ends the whole query, and starting it again can repeat nothing.
                    mishaps[summary.batches] += 1
                    if mishaps[summary.batches] >= QUERY_TRIES:
                        raise UnexpectedError(f"Spark keeps failing: {_without_stack(error)}") from None
                    log.warning("Spark failed, so the query starts again: %s", _without_stack(error))
                except ColumnsChanged as error:
                    log.info("%s", error)
                except (BudgetSpent, EndpointDown) as error:
                    if available_now:
                        raise
                    _wait_out(error, summary.paying_day)
        finally:
            summary.held = session.journal.held()


def _follow(attempt: Attempt, handler: Handler, cluster: Cluster, summary: Summary, available_now: bool) -> None:
    run, journal, spark, source = attempt.run, handler.journal, cluster.spark, handler.source
    output = output_of(run.job).path
    ignored = [run.home.root, *([Path(output)] if output and not is_url(output) else [])]
    trigger = (
        {"availableNow": True} if available_now else {"processingTime": f"{source.settings.trigger_seconds} seconds"}
    )
    query = None
    # Stopping the query before its batch has ended would kill tasks with answers that are paid for and not yet saved.
    batches = Batch(run.job, run.date, run.home, name="any")

    def tick() -> None:
        summary.read_news(run.folder / "news")

    try:
        with attempt.stopping_workers(batches):
            attempt.watch(lambda: handler.resume(spark), tick)
            # For a Python source, available-now stops after a batch that an earlier query had left unfinished.
            for _ in range(1 + _has_unfinished_batch(journal.checkpoint)):
                writer = source.read(spark, journal.intake, ignored, attempt.lease).writeStream.foreachBatch(handler)
                query = writer.option("checkpointLocation", str(journal.checkpoint)).trigger(**trigger).start()
                attempt.watch(query.awaitTermination, tick)
    finally:
        if query:
            with suppress(Exception):  # Ctrl-C reaches the JVM too, which may be gone by now.
                query.stop()
        tick()


def _without_stack(error: Exception) -> str:
    return "\n".join(line for line in str(error).splitlines() if not line.startswith("\t"))[:3000]


def _has_unfinished_batch(checkpoint: Path) -> bool:
    numbers = (filter(str.isdecimal, list_names(checkpoint / log)) for log in ("offsets", "commits"))
    begun, done = (max(map(int, names), default=-1) for names in numbers)
    return begun > done


def _require_own_table(session: Session, cluster: Cluster, source: Source) -> None:
    output = output_of(session.job)
    name = str(output.path or output.table)
    if name == source.name:
        raise JobError("output: a stream cannot write to the table that it reads")
    state = session.journal.open(source.name, name)
    sink = sink_of(session.job, state.id, cluster.spark)
    if not sink.exists():
        if state.commits > bool(state.publishing):
            raise JobError(
                f"output: {name} is gone, with the stream's rows; delete {session.journal.folder} to refill it"
            )
        if not isinstance(sink, FolderSink):
            return
    try:
        sink.check(pa.schema([]))
    except JobError as error:
        raise JobError(
            f"{error}. A stream needs a table of its own, under `stream.output` if the job also runs by date, and can "
            f"go on with one only from the checkpoint that wrote it, which belongs in {session.journal.folder}"
        ) from None


def _wait_out(error: Exception, day: dt.date | None) -> None:
    if isinstance(error, EndpointDown):
        log.warning("%s. Trying again in %d s.", error, OUTAGE_PAUSE_SECONDS)
        time.sleep(OUTAGE_PAUSE_SECONDS)
        return
    log.warning("Paused until midnight UTC: %s. New rows wait, and none is lost.", error)
    while today() == day:
        time.sleep(1)
