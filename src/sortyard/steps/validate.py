"""Holds the report, and what was really published, against the manifest and the gate."""

import shutil
from typing import TYPE_CHECKING

from sortyard.errors import GateFailed
from sortyard.gate.measure import measure
from sortyard.gate.verdict import Check, Measures, require_passed, run_checks
from sortyard.labelling.columns import ERROR, SOURCE, predicted
from sortyard.output.catalog import CatalogTable
from sortyard.output.folder import DeltaFolder
from sortyard.spark.parquet import write_parquet
from sortyard.spark.shards import column
from sortyard.steps.documents import Manifest, Report
from sortyard.steps.run import Run
from sortyard.store.parquet import read_parquet
from sortyard.store.records import published_before

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SHIFT_DATES = 7


def measured_columns(run: Run, manifest: Manifest) -> list[str]:
    outputs = map(predicted, run.job.program.outputs)
    return list(dict.fromkeys([*manifest.id_columns, *manifest.gold_columns.values(), *outputs, ERROR, SOURCE]))


def gate_checks(run: Run, manifest: Manifest, measures: Measures) -> list[Check]:
    earlier = [record.label_shares for record in published_before(run.home, run.job.name, run.date, SHIFT_DATES)]
    return run_checks(run.job.gate, measures, manifest.rows, manifest.id_checksum, earlier)


def read_back(run: Run, spark: "SparkSession") -> None:
    """Measure what a catalog table now holds for the date, since validate has no Spark with which to look."""
    job, manifest, report = run.job, run.load("manifest", Manifest), run.load("report", Report)
    if job.output.table and manifest and report and report.table_version is not None:
        folder, names = run.folder / "read_back", measured_columns(run, manifest)
        shutil.rmtree(folder, ignore_errors=True)
        rows = CatalogTable(spark, job.output.table, job.name).read(run.date, report.table_version)
        spelling = {name.casefold(): name for name in rows.columns}
        write_parquet(rows.select(*(column(spelling[name.casefold()]).alias(name) for name in names)), folder)
        batches = read_parquet(folder, names)
        run.save("published", measure(batches, job.program.outputs, manifest.gold_columns, manifest.id_columns))
        shutil.rmtree(folder, ignore_errors=True)


def validate(run: Run) -> Report:
    with run.step("validate"):
        job, manifest, report = run.job, run.load("manifest", Manifest), run.load("report", Report)
        if manifest is None or report is None:
            raise GateFailed("classify left no report, so nothing shows that the date was published")
        require_passed(report.checks)
        if run.preview:
            return report
        if report.table_version is None:
            raise GateFailed("the rows passed the gate, but were not published")
        measures = run.load("published", Measures)
        if job.output.path:
            table = DeltaFolder(job.output.path, job.name)
            batches = table.read(run.date, report.table_version, measured_columns(run, manifest))
            measures = measure(batches, job.program.outputs, manifest.gold_columns, manifest.id_columns)
        if measures is None:
            raise GateFailed(f"{job.output.table} was written, but not read back; run the classify step again")
        checks = run_checks(job.gate, measures, manifest.rows, manifest.id_checksum)
        require_passed(checks, f"This is what version {report.table_version} of the table holds.")
        return report
