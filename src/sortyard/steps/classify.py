"""Labels the staged rows on a cluster, holds them against the gate, and publishes the date."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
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
    cluster: Cluster,
    endpoint: Endpoint,
    progress: Progress | None = None,
    stop_spark: Callable[[], None] | None = None,
) -> Report:
    """Call it inside `run.step("classify")`, together with whatever starts the cluster and resolves the endpoint."""
    job, manifest = run.job, run.load("manifest", Manifest)
    if manifest is None and job.input.table:
        manifest = snapshot(run, cluster.spark)
    if manifest is None:
        raise InputError(f"{run.folder} holds no staged rows; run the stage step again, with the same SORTYARD_HOME")
    (run.folder / "report.json").unlink(missing_ok=True)
    schema, target = output_schema(run), target_of(job, cluster.spark)
    target.check(schema)
    require_shared(cluster, run.staged)
    with begin_attempt(run) as attempt:
        _require_newest(run, manifest)
        terms = Terms(endpoint, run.home, run.caps, attempt.spender, attempt.lease)
        order = Order(frozen_program(run), terms, job.gate.max_error_rate, job.input.max_row_characters)
        choice = _audit(attempt, order, manifest, progress)
        labelled = _label(attempt, cluster, choice, manifest, progress)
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
            read_back(run, cluster.spark)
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


def _label(attempt: Attempt, cluster: Cluster, choice: Choice, manifest: Manifest, progress: Progress | None) -> Path:
    answers, labelled = attempt.folder / "answers", attempt.folder / "labelled"
    rows = cluster.spark.read.parquet(str(attempt.run.staged))
    # The workers' claims are named apart, since the audit's dear calls say nothing of what the rest will cost.
    workers = f"{attempt.spender}w"
    order = replace(choice.order, terms=replace(choice.order.terms, spender=workers))
    outlook = Outlook(attempt.run, order, manifest, None if choice.decision.student else 0)
    account = attempt.run.account

    def tick() -> None:
        tally = add_up(claim.tally for claim in account.claims(workers).values())
        outlook.check(replace(tally, rows_reused=tally.rows_reused + choice.audit.rows_answered))
        if progress:
            progress(add_up([choice.audit, tally]), manifest.rows_distinct)

    with _with_advice(outlook):
        attempt.watch(
            lambda: buy_answers(
                rows, manifest.input_columns, order, cluster, manifest.rows, manifest.rows_distinct, answers
            ),
            tick,
        )
    attempt.watch(lambda: write_parquet(join_answers(rows, order, answers), labelled), lambda: None)
    shutil.rmtree(answers, ignore_errors=True)
    return labelled


@contextmanager
def _with_advice(outlook: Outlook) -> Iterator[None]:
    try:
        yield
    except BudgetSpent as error:
        raise BudgetSpent(f"stopped, and published nothing: {error}. {outlook.to_finish()}") from None
