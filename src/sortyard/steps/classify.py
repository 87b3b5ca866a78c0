"""Labels the staged rows, holds them against the gate, and publishes the date."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from sortyard.engine.endpoint import Endpoint
from sortyard.engine.engine import Terms
from sortyard.errors import BudgetSpent, InputError, Superseded
from sortyard.gate.measure import measure
from sortyard.gate.verdict import require_passed
from sortyard.labelling.columns import REUSED
from sortyard.labelling.label import Order
from sortyard.output.target import target_of
from sortyard.savings import Choice
from sortyard.spark.parquet import write_parquet
from sortyard.spark.session import Cluster
from sortyard.spark.shards import buy_answers, join_answers, require_shared
from sortyard.steps.audit import audit_staged
from sortyard.steps.documents import Manifest, Report
from sortyard.steps.frozen import frozen_program
from sortyard.steps.outlook import Outlook
from sortyard.steps.rerun import Rerun, is_rerun
from sortyard.steps.run import Run
from sortyard.steps.snapshot import snapshot
from sortyard.steps.stage import output_schema
from sortyard.steps.validate import gate_checks, measured_columns, read_back
from sortyard.steps.watch import Attempt, Progress, begin_attempt
from sortyard.store.files import list_names
from sortyard.store.parquet import read_parquet
from sortyard.store.spend import add_up


def classify(
    run: Run,
    cluster: Cluster | Callable[[], Cluster],
    endpoint: Endpoint,
    progress: Progress | None = None,
    stop_spark: Callable[[], None] | None = None,
) -> Report:
    """Call it inside `run.step("classify")`, together with whatever starts the cluster and resolves the endpoint.

    Given a function that starts the cluster, it calls that only if it needs one.
    """
    job, manifest = run.job, run.load("manifest", Manifest)
    started = cache(cluster) if callable(cluster) else lambda: cluster

    @cache
    def workers() -> Cluster:
        require_shared(started(), run.staged)
        return started()

    if manifest is None and job.input.table:
        manifest = snapshot(run, started().spark)
    if manifest is None:
        raise InputError(f"{run.folder} holds no staged rows; run the stage step again, with the same SORTYARD_HOME")
    (run.folder / "report.json").unlink(missing_ok=True)
    schema, target = output_schema(run), target_of(job, lambda: started().spark)
    target.check(schema)
    if job.tolerance or job.output.table:
        workers()  # Now, so that nothing is spent on the driver for a cluster that turns out to be unfit.
    with begin_attempt(run) as attempt:
        _require_newest(run, manifest)
        terms = Terms(endpoint, run.home, run.caps, attempt.spender, attempt.lease)
        order = Order(frozen_program(run), terms, job.gate.max_error_rate, job.input.max_row_characters)
        choice = _audit(attempt, order, manifest, progress)
        labelling = _Labelling(attempt, choice, manifest, progress)
        rerun = is_rerun(choice.order, run.staged, manifest)
        labelled = labelling.on_driver() if rerun else labelling.on_cluster(workers())
        if stop_spark and job.output.path:
            stop_spark()  # A path is published without it, and both at once would be the run's peak of memory.
        batches = read_parquet(labelled, [*measured_columns(run, manifest), REUSED])
        measures = measure(batches, job.program.outputs, manifest.gold_columns, manifest.id_columns)
        report = Report(measures=measures, checks=gate_checks(run, manifest, measures), labelled=str(labelled))
        report.savings = choice.summary(measures.sources, run.account.total(f"{run.id}."))
        run.save("report", report)
        require_passed(report.checks, f"Nothing was published. The rejected rows are in {labelled}")
        if not run.preview:
            report.table_version, report.labelled = target.publish(labelled, schema, run.date), None
            run.save("report", report)
            if job.output.table:
                read_back(run, started().spark)
            shutil.rmtree(labelled, ignore_errors=True)
    order.ledger.compact()
    return report


def _require_newest(run: Run, manifest: Manifest) -> None:
    """A retry may come after a later run of the date, whose rows it must not replace with older ones."""
    for other in (replace(run, id=id_) for id_ in list_names(run.folder.parent) if not run.preview):
        theirs, report = other.load("manifest", Manifest), other.load("report", Report)
        newer = theirs and theirs.read_at > manifest.read_at and theirs.digest != manifest.digest
        if newer and report and report.table_version is not None:
            raise Superseded(f"run {other.id} has published {run.date} from newer input, so this run left it alone")


def _audit(attempt: Attempt, order: Order, manifest: Manifest, progress: Progress | None) -> Choice:
    run = attempt.run

    def tick() -> None:
        if progress and run.job.tolerance:
            progress(attempt.tally(), manifest.rows_distinct)

    with _with_advice(Outlook(run, order, manifest)):
        return attempt.watch(lambda: audit_staged(run.job, order, run.staged, manifest.input_columns), tick)


class _Labelling:
    """The two routes from staged rows to a folder of labelled ones."""

    def __init__(self, attempt: Attempt, choice: Choice, manifest: Manifest, progress: Progress | None) -> None:
        self._attempt, self._audit, self._manifest, self._progress = attempt, choice.audit, manifest, progress
        # The workers' claims are named apart, since the audit's dear calls say nothing of what the rest will cost.
        self._order = replace(choice.order, terms=replace(choice.order.terms, spender=f"{attempt.spender}w"))
        self._outlook = Outlook(attempt.run, self._order, manifest, None if choice.decision.student else 0)
        self._labelled = attempt.folder / "labelled"

    def on_cluster(self, cluster: Cluster) -> Path:
        order, manifest, answers = self._order, self._manifest, self._attempt.folder / "answers"
        rows = cluster.spark.read.parquet(str(self._attempt.run.staged))
        inputs = manifest.input_columns
        self._buy(lambda: buy_answers(rows, inputs, order, cluster, manifest.rows, manifest.rows_distinct, answers))
        self._attempt.watch(lambda: write_parquet(join_answers(rows, order, answers), self._labelled), lambda: None)
        shutil.rmtree(answers, ignore_errors=True)
        return self._labelled

    def on_driver(self) -> Path:
        rerun = self._attempt.watch(lambda: Rerun(self._order, self._attempt.run.staged), lambda: None)
        self._buy(lambda: rerun.buy_the_rest(self._manifest.input_columns))
        self._attempt.watch(lambda: rerun.write(self._labelled), lambda: None)
        return self._labelled

    def _buy(self, work: Callable[[], None]) -> None:
        account = self._attempt.run.account

        def tick() -> None:
            tally = add_up(claim.tally for claim in account.claims(self._order.terms.spender).values())
            self._outlook.check(replace(tally, rows_reused=tally.rows_reused + self._audit.rows_answered))
            if self._progress:
                self._progress(add_up([self._audit, tally]), self._manifest.rows_distinct)

        with _with_advice(self._outlook):
            self._attempt.watch(work, tick)


@contextmanager
def _with_advice(outlook: Outlook) -> Iterator[None]:
    try:
        yield
    except BudgetSpent as error:
        raise BudgetSpent(f"stopped, and published nothing: {error}. {outlook.to_finish()}") from None
