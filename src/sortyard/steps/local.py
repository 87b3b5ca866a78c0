"""Runs the steps in this process."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sortyard.engine.endpoint import connect
from sortyard.errors import Interrupted
from sortyard.spark.session import start_cluster
from sortyard.steps.classify import classify
from sortyard.steps.documents import Report
from sortyard.steps.record import record
from sortyard.steps.run import Run
from sortyard.steps.stage import stage
from sortyard.steps.validate import validate
from sortyard.steps.watch import Progress
from sortyard.store.records import Record


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Turn the first Ctrl-C or SIGTERM into Interrupted. Later ones are ignored, so that the answers get saved."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def interrupt(number: int, _: object) -> None:
        for other in numbers:
            signal.signal(other, signal.SIG_IGN)
        raise Interrupted(
            f"stopped by {signal.Signals(number).name}; what was bought is kept, so run it again to go on"
        )

    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def classify_here(run: Run, spark: str = "sail", progress: Progress | None = None) -> Report:
    """The classify step, on a Spark that this process starts or connects to if the rows need one."""
    with run.step("classify"), connect(run.job.model) as endpoint, ExitStack() as started:
        cluster = start_cluster(spark)
        return classify(run, lambda: started.enter_context(cluster), endpoint, progress, stop_spark=started.close)


def run_steps(run: Run, spark: str = "sail", progress: Progress | None = None) -> tuple[Record, Exception | None]:
    """All four steps. A failure is returned beside its record."""
    failure = None
    with stopping_on_signals():
        try:
            stage(run)
            classify_here(run, spark, progress)
            validate(run)
        except Exception as error:
            failure = error
        return record(run), failure
