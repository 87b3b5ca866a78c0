"""Catalog tables, on a Sail of their own: a Spark Connect session would change this process's Spark for good."""

import datetime as dt
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from sortyard.engine.endpoint import connect
from sortyard.errors import GateFailed, InputError, JobError
from sortyard.spark.session import Cluster
from sortyard.steps.classify import classify
from sortyard.steps.documents import Report
from sortyard.steps.run import Run
from sortyard.steps.snapshot import snapshot
from sortyard.steps.stage import stage
from sortyard.steps.validate import read_back, validate
from tests.fakes.node import open_session, start_spark
from tests.fakes.project import make_rows

FIRST, SECOND = dt.date(2027, 1, 1), dt.date(2027, 1, 2)
NIGHT = dt.datetime(2027, 1, 1, 23, 59, tzinfo=dt.UTC)
DATES = {
    "day": [FIRST, SECOND, None],
    "time": [NIGHT, NIGHT + dt.timedelta(minutes=1), None],
    "number": [20270101, 20270102, None],
    "spelt": ["2027-01-02T00:30:00+01:00", "2027/1/2", None],
}


def use_tables(job, tables):
    rows = pa.table(pa.Table.from_pylist(make_rows(3)).to_pydict() | DATES)
    write_deltalake(tables / "labels" / "inbox", rows)
    write_deltalake(tables / "labels" / "wider", rows.append_column("Sent By", pa.array(["a", "b", "c"])))
    write_deltalake(tables / "labels" / "retyped", rows.set_column(0, "id", pa.array([0, 1, 2])))
    server, url = start_spark()
    spark = open_session(url, tables)
    try:
        read_and_publish(job, spark)
    finally:
        spark.stop()
        server.stop()


def read_and_publish(job, spark):
    def run_of(date=FIRST, **source):
        return Run(job.replace(input=job.input.replace(**source)), date)

    def publish(run):
        stage(run)
        with connect(job.model) as endpoint:
            classify(run, Cluster(spark, 1, one_process=True), endpoint)
        validate(run)
        return run

    assert [snapshot(run_of(date_column=name), spark).rows for name in DATES] == [1] * 4
    with pytest.raises(InputError, match=r"main\.labels\.inbox: the input is empty"):
        snapshot(run_of(dt.date(2026, 1, 1)), spark)

    publish(run_of())
    publish(run_of(SECOND, table="main.labels.wider"))
    with pytest.MonkeyPatch.context() as patch:  # The driver labels it, and Spark still publishes.
        patch.setattr("sortyard.steps.rerun.FEWEST_ROWS", 0)
        patch.delattr("sortyard.steps.classify.buy_answers")
        run = publish(run_of())
    found = spark.table("main.labels.notes").select("id", "Sent By", "predicted_topic", "run_date").collect()
    assert sorted(map(tuple, found)) == [("0", None, "billing", FIRST), ("1", "b", "delivery", SECOND)]

    with pytest.raises(InputError, match="the column id"):
        publish(run_of(table="main.labels.retyped"))
    with pytest.raises(JobError, match="belongs to the job notes"):
        publish(replace(run_of(), job=job.replace(name="other")))

    run.save("report", run.load("report", Report).model_copy(update={"table_version": 0}))
    read_back(run, spark)
    with pytest.raises(GateFailed, match="version 0"):
        validate(run)


def test_a_table_is_read_by_date_and_one_date_is_replaced_and_read_back(project):
    project.content["input"] = {"table": "main.labels.inbox", "date_column": "day", "id": "id"}
    project.content["output"] = {"table": "main.labels.notes"}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(use_tables, project.set().job, project.folder / "tables").result()


def test_the_embedded_spark_refuses_a_table_that_it_would_forget(project, model):
    project.content["output"] = {"table": "notes"}
    project.set().write(make_rows(2))
    result = project.run()
    assert (result.exit, model.bodies) == (2, [])
    assert "no lasting catalog" in result.stderr
