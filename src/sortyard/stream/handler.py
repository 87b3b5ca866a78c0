"""What happens to a micro-batch: it is read, labelled and gated, and then appended once or held back.

A kill may come between any two writes. Spark then offers the batch again, and the journal says how far it had got.
"""

import datetime as dt
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession, functions

from sortyard.classifier.call import exact_order
from sortyard.engine.endpoint import Endpoint
from sortyard.errors import EndpointError, GateFailed, InputError, SortyardError
from sortyard.gate.measure import measure
from sortyard.gate.verdict import require_passed, run_checks
from sortyard.labelling.columns import REUSED
from sortyard.labelling.desk import BLOCK_FAILURES
from sortyard.labelling.label import program_version
from sortyard.program import Program
from sortyard.spark.parquet import write_parquet
from sortyard.spark.session import Cluster
from sortyard.spark.shards import buy_answers, join_answers
from sortyard.steps.documents import Manifest
from sortyard.steps.run import Run, new_run_id
from sortyard.steps.stage import output_schema
from sortyard.steps.validate import SHIFT_DATES, measured_columns
from sortyard.steps.watch import begin_attempt
from sortyard.store.files import list_names, write_bytes
from sortyard.store.lease import Lease
from sortyard.store.parquet import read_parquet
from sortyard.store.spend import Account
from sortyard.stream.batch import Batch, stage_batch, today
from sortyard.stream.delta_source import ARRIVED
from sortyard.stream.folder_source import Delivery
from sortyard.stream.journal import BatchRecord, Journal
from sortyard.stream.sink import sink_of
from sortyard.stream.source import Source
from sortyard.stream.summary import News

SPARE_ROWS = 500
"""A small batch's error rate is pooled with this many earlier rows, so that one bad row fails alone."""


@dataclass
class Handler:
    session: Run
    source: Source
    program: Program
    endpoint: Endpoint
    lease: Lease
    slots: int
    _usd_by_account: dict[Path, float] = field(default_factory=dict)

    @property
    def journal(self) -> Journal:
        return Journal.of(self.session.home, self.session.job.name)

    def __call__(self, frame: DataFrame, batch_id: int) -> None:
        try:
            if self.source.is_folder:
                for number in sorted(row.delivery for row in frame.collect()):
                    self._take_delivery(frame.sparkSession, number)
            else:
                self._take_rows(frame, f"{batch_id:06d}")
        except SortyardError as error:
            self.lease.revoke(error)  # Spark would pass on only a stack trace.
            raise

    def resume(self, spark: SparkSession) -> None:
        """Finish an append that was cut short, then give each held batch another try."""
        if (name := self.journal.state.publishing) and (record := self.journal.batch(name)):
            with self._trying(record) as batch:
                self._append(spark, batch, record)
        for record in self.journal.held():
            if record.files != []:
                state = self.journal.state
                state.reread |= {file: Path(file).stat().st_size for file in record.files or () if Path(file).exists()}
                self.journal.save(state)
                self._work_on(spark, record)

    def _take_rows(self, frame: DataFrame, name: str) -> None:
        if (record := self.journal.batch(name)) is None:
            folder = self.journal.work(name)
            shutil.rmtree(folder, ignore_errors=True)
            write_parquet(frame, folder / "received")
            rows = frame.sparkSession.read.schema(frame.schema).parquet(str(folder / "received"))
            write_parquet(rows.drop(ARRIVED), folder / "snapshot")
            arrived_at = rows.select(functions.min(ARRIVED)).collect()[0][0]
            shutil.rmtree(folder / "received")
            self.journal.save(record := BatchRecord(batch=name, arrived_at=arrived_at or time.time()))
        if record.status == "open":
            self._work_on(frame.sparkSession, record)

    def _take_delivery(self, spark: SparkSession, number: int) -> None:
        delivery, name = Delivery.read(self.journal.intake, number), f"{number:06d}"
        for place, (file, size) in enumerate(delivery.changed.items()):
            being_mended = any(file in (record.files or ()) for record in self.journal.held())
            notice = BatchRecord(batch=f"{name}-changed-{place}", files=[], arrived_at=delivery.arrived_at)
            if not (being_mended or self.journal.state.reread.get(file) == size or self.journal.batch(notice.batch)):
                with self._trying(notice):
                    raise InputError(
                        f"{file} changed after it was read, and is not read again; put new rows in a new file"
                    )
        self._take_files(spark, BatchRecord(batch=name, files=list(delivery.files), arrived_at=delivery.arrived_at))

    def _take_files(self, spark: SparkSession, new: BatchRecord) -> None:
        record = self.journal.batch(new.batch) or new
        if record.status == "open":
            self.journal.save(record)
            self._work_on(spark, record)
        for name, file in record.apart.items():
            self._take_files(spark, BatchRecord(batch=name, files=[file], arrived_at=record.arrived_at))

    def _work_on(self, spark: SparkSession, record: BatchRecord) -> None:
        with self._trying(record) as batch:
            if (manifest := self._stage(batch, record)) is None:
                record.status = "empty"
                return
            state, job = self.journal.state, batch.job
            sink_of(job, state.id, spark).check(output_schema(batch))
            self._label(spark, batch, manifest)
            rows = read_parquet(batch.labelled, [*measured_columns(batch, manifest), REUSED])
            record.measures = found = measure(rows, job.program.outputs, manifest.gold_columns, manifest.id_columns)
            record.checks = run_checks(
                job.gate, found, manifest.rows, manifest.id_checksum, state.recent_shares, state.spare_failures
            )
            record.program_version, record.labelled = program_version(self.program), str(batch.labelled)
            require_passed(record.checks, f"The rejected rows are in {batch.labelled}")
            self.journal.save(record)
            state.commits, state.publishing = state.commits + 1, record.batch
            state.recent_shares = [*state.recent_shares, found.label_shares][-SHIFT_DATES:]
            unused = job.gate.max_error_rate * (found.rows - found.rows_blank) - found.rows_failed
            state.spare_failures = min(state.spare_failures + unused, job.gate.max_error_rate * SPARE_ROWS)
            self.journal.save(state)
            self._append(spark, batch, record)

    def _stage(self, batch: Batch, record: BatchRecord) -> Manifest | None:
        try:
            return stage_batch(batch, self.source.input, record.files)
        except InputError:
            if record.status != "open" or record.apart or len(record.files or ()) < 2:
                raise
        # One bad file must not hold back the good ones that came with it.
        for place, file in enumerate(record.files or ()):
            try:
                with suppress(GateFailed):
                    stage_batch(batch, self.source.input, [file])
            except InputError:
                record.apart[f"{record.batch}-{place}"] = file
        record.files = [file for file in record.files or () if file not in record.apart.values()]
        self.journal.save(record)
        return stage_batch(batch, self.source.input, record.files)

    def _label(self, spark: SparkSession, batch: Batch, manifest: Manifest) -> None:
        def obey() -> None:
            if reason := self.lease.reason_to_stop():
                raise reason

        with begin_attempt(batch) as attempt:
            order, answers = exact_order(batch, self.program, self.endpoint, attempt), attempt.folder / "answers"
            rows = spark.read.parquet(str(batch.staged))
            cluster, distinct = Cluster(spark, self.slots), manifest.rows_distinct
            try:
                attempt.watch(
                    lambda: buy_answers(rows, manifest.input_columns, order, cluster, manifest.rows, distinct, answers),
                    obey,
                )
            except EndpointError as error:
                # Where the rows are to blame, the next batch may be sound.
                raise GateFailed(str(error)) if attempt.tally().rows_failed >= BLOCK_FAILURES else error from None
            shutil.rmtree(batch.labelled, ignore_errors=True)
            attempt.watch(lambda: write_parquet(join_answers(rows, order, answers), batch.labelled), obey)
        order.ledger.compact()

    def _append(self, spark: SparkSession, batch: Batch, record: BatchRecord) -> None:
        if record.status != "published":
            state = self.journal.state
            sink = sink_of(batch.job, state.id, spark)
            record.table_version = sink.append(batch.labelled, output_schema(batch), batch.date, state.commits)
            record.status, record.labelled = "published", None
            record.lag_seconds = time.time() - record.arrived_at.timestamp()

    @contextmanager
    def _trying(self, record: BatchRecord) -> Iterator[Batch]:
        """However the block ends, the batch's record says so, with its cost."""
        if reason := self.lease.reason_to_stop():
            raise reason
        batch, started, journal = self._batch(record.batch), time.monotonic(), self.journal
        try:
            yield batch
            record.error = record.error_status = None
        except (InputError, GateFailed) as error:
            if journal.state.publishing == record.batch:
                raise
            record.error, record.error_status = str(error), error.status
            journal.save(record)
            journal.set_held(record.batch, True)
            record.status = "held"
        finally:
            record.seconds += time.monotonic() - started
            record.spent, record.ended_at = batch.spent(), dt.datetime.now(dt.UTC)
            self._usd_by_account.pop(batch.account.folder, None)
            journal.save(record)
            news = News(record=record, spent=batch.spent(f"{batch.id}."), paying_day=batch.date)
            write_bytes(self.session.folder / "news" / f"{time.time_ns()}.json", news.model_dump_json().encode())
        if record.status != "held":
            state = journal.state
            state.publishing, state.held = None, [name for name in state.held if name != record.batch]
            journal.save(state)
            shutil.rmtree(batch.folder, ignore_errors=True)

    def _batch(self, name: str) -> Batch:
        session = self.session
        try_id = f"{session.id}.{new_run_id()}"
        batch = Batch(session.job, today(), session.home, try_id, shared_caps=session.shared_caps)
        batch = replace(batch, name=name, stream_id=self.journal.state.id)
        day, known = batch.account.folder.parent, self._usd_by_account
        others = [day / other for other in list_names(day) if other != batch.account.folder.name]
        self._usd_by_account = {at: known[at] if at in known else Account(at).total().spent_usd for at in others}
        return replace(batch, spent_by_others_usd=sum(self._usd_by_account.values()))
