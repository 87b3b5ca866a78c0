"""The whole command, on Sail and on a two-worker Apache Spark cluster."""

import datetime as dt

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from sortyard.errors import Superseded
from sortyard.steps.local import classify_here
from sortyard.steps.run import Run
from sortyard.steps.stage import stage
from sortyard.store.records import read_records
from tests.fakes.model import refuse
from tests.fakes.project import DATE, make_rows

CLUSTER = "local-cluster[2,1,512]"


@pytest.mark.parametrize("spark", ["sail", pytest.param(CLUSTER, marks=pytest.mark.java)])
def test_every_row_comes_out_once_and_each_text_is_bought_once(project, model, spark):
    rows = make_rows(400)
    rows += [
        {"id": "400", "text": rows[1]["text"], "topic": " DELIVERY "},
        {"id": "401", "text": "  ", "topic": "login"},
        {"id": "402", "text": "forbidden", "topic": "login"},
    ]
    project.write([row | {"Sent By.name": "007"} for row in rows])
    model.fault = lambda text, _: text == "forbidden" and refuse(400, "input_guardrail_triggered")

    result = project.run("--spark", spark)

    assert result.exit == 0, result.stderr
    out = project.published()
    assert out[0] == rows[0] | {
        "Sent By.name": "007",
        "predicted_topic": "billing",
        "prediction_error": None,
        "prediction_source": "model",
        "prediction_version": result.record["program_version"],
        "run_date": dt.date(2027, 1, 1),
    }
    assert [row["predicted_topic"] for row in out] == [row["topic"] for row in rows[:400]] + ["delivery", None, None]
    assert out[401]["prediction_error"].startswith("blank")
    assert "guardrail" in out[402]["prediction_error"]
    assert list(model.billed.values()) == [1] * 400
    expected = {"published": True, "rows": 403, "rows_failed": 1, "rows_blank": 1, "rows_reused": 0, "requests": 401}
    expected |= {"input_tokens": model.input_tokens, "output_tokens": model.output_tokens}
    expected |= {"model_usd": pytest.approx(model.usd), "accuracy": 401 / 402}
    assert {key: result.record[key] for key in expected} == expected
    assert len(list(project.home.spend("notes", DATE).iterdir())) == (1 if spark == "sail" else 2)


def test_another_date_buys_only_new_and_failed_rows_and_a_rerun_replaces_one_date(project, model):
    project.set(gate={"max_error_rate": 0.2})
    model.fault = lambda text, attempt: text.startswith("note 7 ") and attempt == 1 and refuse(400, "guardrail")
    project.write(make_rows(10))
    project.write(make_rows(10, start=5), "2027-01-02")
    assert project.run().record["rows_failed"] == 1

    second = project.run(date="2027-01-02").record
    assert (second["rows_reused"], second["requests"], second["rows_failed"]) == (4, 6, 0)

    project.write([row | {"extra": "new"} for row in make_rows(3)])
    assert project.run().record["requests"] == 0
    assert [row["extra"] for row in project.published(DATE)] == ["new"] * 3
    assert [row["extra"] for row in project.published("2027-01-02")] == [None] * 10


def test_a_failed_gate_or_a_bad_input_leaves_the_published_date_alone(project, model):
    project.set(gate={"min_accuracy": 0.9}).write(make_rows(6))
    assert project.run().exit == 0
    version = DeltaTable(project.folder / "out").version()

    project.write([row | {"topic": "login"} for row in make_rows(9)])
    gated = project.run()
    assert (gated.exit, gated.record["status"], gated.record["published"]) == (1, "gate_failed", False)
    assert "accuracy: 33.3% of 9" in gated.stderr
    assert len(pq.read_table(gated.record["labelled"])) == 9

    requests = len(model.bodies)
    project.write([row | {"text": " " if row["id"] != "20" else "new"} for row in make_rows(4, start=20)])
    assert "3 of 4 rows are blank" in project.run().stderr
    (project.folder / "rows" / f"{DATE}.csv").write_text("id,text\n")
    assert project.run().exit == 2
    (project.folder / "rows" / f"{DATE}.csv").unlink()
    assert project.run().exit == 2

    assert len(model.bodies) == requests
    assert DeltaTable(project.folder / "out").version() == version
    statuses = [record.status for record in read_records(project.home, "notes")]
    assert statuses == ["bad_input", "bad_input", "gate_failed", "gate_failed", "published"]


def test_a_shift_in_label_shares_fails_the_gate(project):
    project.set(gate={"max_label_shift": 0.3}).write(make_rows(9))
    project.write([row for row in make_rows(9) if row["topic"] == "login"], "2027-01-02")
    assert project.run().exit == 0
    assert "login is 100.0% of topic, against 33.3% before" in project.run(date="2027-01-02").stderr


def test_another_jobs_table_is_refused_before_anything_is_spent(project, model):
    project.write(make_rows(3))
    project.run()
    project.set(name="other").write(make_rows(3, start=3))
    result = project.run()
    assert (result.exit, len(model.bodies)) == (2, 3)
    assert "belongs to the job notes" in result.stderr


def test_dates_run_side_by_side_and_two_runs_of_one_date_neither_mix_nor_pay_twice(project, model):
    model.latency = 1
    dates = [DATE, DATE, "2027-01-02"]
    project.write(make_rows(30))
    project.write(make_rows(30, start=30), "2027-01-02")
    results = [project.finish(process) for process in [project.start(date=date) for date in dates]]
    assert [result.exit for result in results] == [0, 0, 0], [result.stderr for result in results]
    assert [row["id"] for row in project.published()] == [str(at) for at in range(60)]
    assert list(model.billed.values()) == [1] * 60


def test_a_late_retry_does_not_replace_what_was_published_from_newer_input(project, model):
    stale, current = (Run(project.job, dt.date.fromisoformat(DATE), project.home) for _ in range(2))
    project.write(make_rows(3, start=10))
    stage(stale)
    project.write(make_rows(5))
    stage(current)
    assert project.run().exit == 0

    with pytest.raises(Superseded, match="from newer input"):
        classify_here(stale)
    assert (len(project.published()), len(model.billed)) == (5, 5)
    assert classify_here(current).table_version is not None


def test_an_accuracy_gate_that_has_no_gold_labels_says_so(project, caplog):
    project.set(gate={"min_accuracy": 0.9}).write([{"id": "1", "text": "login", "old_topic": "login"}])
    stage(Run(project.job, dt.date.fromisoformat(DATE), project.home))
    assert "gate.min_accuracy is not checked: the input has no column named topic" in caplog.text


@pytest.mark.java
@pytest.mark.parametrize("distinct", [250, 450])
def test_texts_that_repeat_often_or_seldom_are_bought_once_across_tasks(project, model, distinct):
    texts = make_rows(distinct)
    rows = [texts[at % distinct] | {"id": str(at)} for at in range(700)]
    project.write(rows)

    assert project.run("--spark", "local[2]").exit == 0

    assert [row["predicted_topic"] for row in project.published()] == [row["topic"] for row in rows]
    assert list(model.billed.values()) == [1] * distinct
