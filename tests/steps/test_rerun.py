"""A long input whose answers are nearly all held is labelled without Spark, and gives what Spark gives."""

import datetime as dt
import decimal
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sortyard.labelling.columns import KEY
from sortyard.labelling.exact import Exact
from sortyard.steps.rerun import FEWEST_ROWS, MOST_ROWS, is_rerun
from sortyard.store.ledger import Ledger
from sortyard.store.segments import ENTRY
from tests.fakes.model import refuse, render
from tests.fakes.project import DATE, make_rows


def lengthened(rows):
    return [rows[at % len(rows)] | {"id": str(at)} for at in range(FEWEST_ROWS + 1)]


@pytest.fixture
def run_without_spark(project, monkeypatch):
    """Asks for Apache Spark and hides Java, so a run that starts it fails."""

    def run(date=DATE):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", "")
            patch.delenv("JAVA_HOME", raising=False)
            return project.run("--spark", "local[1]", date=date)

    return run


def test_it_buys_only_new_and_failed_texts_and_each_once(project, model, run_without_spark):
    project.set(gate={"max_error_rate": 0.05})
    texts = [*make_rows(200), {"text": " ", "topic": "login"}, {"text": "forbidden", "topic": "login"}]
    model.fault = lambda text, attempt: (
        (text == "forbidden" or (text.startswith("note 7 ") and attempt == 1)) and refuse(400, "guardrail")
    )
    project.write(lengthened(texts))
    assert project.run().exit == 0
    rows = project.write(lengthened([*texts, *make_rows(5, start=200)]))

    result = run_without_spark()

    assert (result.exit, result.record["requests"]) == (0, 7), result.stderr
    assert list(model.billed.values()) == [1] * 205
    out = project.published()
    assert [row["text"] for row in out] == [row["text"] for row in rows]
    assert [row["predicted_topic"] for row in out] == [row["topic"] if "note" in row["text"] else None for row in rows]
    assert out[200]["prediction_error"].startswith("blank")
    assert "guardrail" in out[201]["prediction_error"]
    held = {row["text"] for row in make_rows(200) if row["id"] != "7"}
    assert result.record["rows_reused"] == sum(row["text"] in held for row in rows)


def test_columns_of_every_kind_come_out_as_they_do_from_spark(project, model, run_without_spark):
    outputs = {"tags": {"list_of": ["a", "b"]}, "size": "int", "score": "float", "urgent": "bool", "gist": "str"}
    project.set(input={"path": "rows.parquet"}, program={"inputs": ["text", "age"], "outputs": outputs})
    others = {
        "at": dt.datetime(2027, 1, 1, 5, tzinfo=dt.UTC),
        "price": decimal.Decimal("1.50"),
        "a`b.c": {"l": [None, 1]},
    }
    rows = [{"text": text, "age": age} | others for text in ("late", "é", None) for age in (3, None)]
    pq.write_table(pa.Table.from_pylist(lengthened(rows)), project.folder / "rows.parquet")
    model.reply = lambda body: render(body, tags=["b", "a"], size=2, score=0.5, urgent=True, gist="x")
    assert project.run().exit == 0
    from_spark = project.published()

    result = run_without_spark()

    assert (result.exit, result.record["requests"], result.record["table_version"]) == (0, 0, 2), result.stderr
    assert project.published() == from_spark


def test_many_new_texts_go_to_spark(project, model, run_without_spark):
    project.write(lengthened(make_rows(50)))
    assert project.run().exit == 0
    project.write(lengthened(make_rows(100)))
    assert "needs Java" in run_without_spark().stderr
    assert len(model.billed) == 50


def test_the_budget_holds_and_nothing_is_published(project, model, run_without_spark):
    project.write(lengthened(make_rows(300)))
    assert project.run().exit == 0
    spent = model.usd
    project.set(budget_usd=spent / 30).write(lengthened(make_rows(330)), "2027-01-02")

    result = run_without_spark("2027-01-02")

    assert (result.exit, result.record["status"]) == (1, "budget_spent"), result.stderr
    assert result.record["rows_reused"] == 300
    assert model.usd - spent <= spent / 30
    assert project.published("2027-01-02") == []


def test_rows_that_fail_again_are_weighed_against_the_whole_input(project, model, run_without_spark):
    rows = make_rows(1050)
    refused = {row["text"] for row in rows[1000:]}
    model.fault = lambda text, _: text in refused and refuse(400, "guardrail")
    project.set(gate={"max_error_rate": 0.1}).write(lengthened(rows))
    first = project.run().record

    again = run_without_spark().record

    assert (again["status"], again["requests"], again["rows_failed"]) == ("published", 50, first["rows_failed"])


@pytest.mark.parametrize(
    ("source", "answer_bytes", "rows", "expected"),
    [
        ("model", 20, 1_000_000, True),
        ("student", 20, 1_000_000, False),
        ("model", 1_000, 1_000_000, False),
        ("model", 20, MOST_ROWS + 1, False),
    ],
)
def test_the_driver_takes_only_answers_that_it_may_serve_and_can_hold(tmp_path, source, answer_bytes, rows, expected):
    keys = [at.to_bytes(32, "big") for at in range(100)]  # So low that all are in the sample.
    pq.write_table(pa.table({KEY: keys}), tmp_path / "rows.parquet")
    ledger = Ledger(tmp_path / "ledger")
    ledger.append(
        pa.Table.from_pylist([{"key": key, "answer": "x" * answer_bytes, "source": source} for key in keys], ENTRY)
    )
    order = SimpleNamespace(ledger=ledger, strategy=Exact())
    assert is_rerun(order, tmp_path, SimpleNamespace(rows=rows, rows_distinct=rows)) is expected


def test_a_misspelt_spark_is_refused_though_none_is_needed(project):
    project.write(lengthened(make_rows(3)))
    assert project.run().exit == 0
    assert project.run("--spark", "locl[2]").exit == 2
