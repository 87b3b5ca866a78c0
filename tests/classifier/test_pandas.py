import asyncio
import datetime as dt
import gc
import os
import signal
import subprocess
import sys
import threading
import types
import weakref
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sortyard
from sortyard.classifier import pandas_frame
from sortyard.classifier.columns import to_arrow
from sortyard.embedded import Served
from sortyard.inputs import normalise
from sortyard.labelling.keys import row_keys
from tests.fakes.model import LABELS, PRICE, TOKEN, refuse, render, text_of
from tests.fakes.project import make_rows, wait_until
from tests.fakes.savings import INSTRUCTIONS, Packer, make_texts, topic_of


def test_index_order_and_columns_are_kept_and_each_text_is_bought_once(project, model, capsys):
    texts = ["on login", "on delivery", None, "on login", " ", "forbidden", np.nan]
    frame = pd.DataFrame({"Text": texts, 7: range(7)}, index=[9, 9, 3, 2, 1, 0, 0])
    before = frame.copy()
    model.fault = lambda text, _: text == "forbidden" and refuse(400, "input_guardrail_triggered")
    classifier = sortyard.load(project.path)

    out = classifier.classify(frame)

    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(out[["Text", 7]], before, check_column_type=False)
    assert list(out["predicted_topic"]) == ["login", "delivery", None, "login", None, None, None]
    assert [error and error[:5] for error in out["prediction_error"]] == [
        *(None, None, "blank", None, "blank", "refus", "blank")
    ]
    assert set(out["prediction_version"]) == {classifier.version}
    assert model.billed == {"on login": 1, "on delivery": 1}
    assert classifier.spent.model_usd == pytest.approx(model.usd)
    assert "3/3" in capsys.readouterr().err
    assert not list(project.home.runs("notes").iterdir())


@pytest.mark.parametrize("dtype", [object, "string", "string[pyarrow]", "category"])
def test_rows_keep_their_answers_across_windows(project, model, monkeypatch, dtype):
    monkeypatch.setattr(pandas_frame, "ROWS_PER_SLICE", 2)
    monkeypatch.setattr(pandas_frame, "windows", partial(pandas_frame.windows, first_rows=3))
    topics = [None, np.nan, *np.random.default_rng(0).choice(LABELS, 30)]
    texts = [f"note {at % 4} on {topic}" if at > 1 else topic for at, topic in enumerate(topics)]
    classifier = sortyard.load(project.path)

    out = classifier.classify(pd.DataFrame({"text": pd.Series(texts, dtype=dtype)}))

    assert list(out["predicted_topic"]) == [None, None, *topics[2:]]
    assert model.billed == dict.fromkeys(texts[2:], 1)
    assert classifier.classify(pd.DataFrame({"text": pd.Series([], dtype=dtype)})).empty


def test_it_works_inside_a_running_event_loop(project):
    async def cell():
        return sortyard.load(project.path).classify(pd.DataFrame({"body": ["on login"]}), columns={"text": "body"})

    assert asyncio.run(cell())["predicted_topic"].tolist() == ["login"]


def test_a_run_reuses_what_pandas_bought(project, model):
    rows = project.write(make_rows(20))
    sortyard.load(project.path).classify(pd.DataFrame(rows))

    assert project.run().record["rows_reused"] == 20
    assert model.billed.total() == 20


def test_each_call_stops_at_its_own_budget_and_the_next_goes_on(project, model):
    frame, classifier = pd.DataFrame(make_rows(60)), sortyard.load(project.path, budget_usd=0.008)
    with pytest.raises(sortyard.BudgetSpent, match="of 60 distinct rows"):
        classifier.classify(frame)
    first = model.billed.total()
    assert first > 0 and model.usd <= 0.008
    with pytest.raises(sortyard.BudgetSpent):
        classifier.classify(pd.DataFrame(make_rows(200)))
    assert model.billed.total() > first

    assert sortyard.load(project.path).classify(frame)["predicted_topic"].equals(frame["topic"])
    assert max(model.billed.values()) == 1


def test_an_interrupt_keeps_what_was_bought(project, model):
    project.set(model={"limits": {"requests_per_second": 20}})
    frame = pd.DataFrame(make_rows(2000))

    def interrupt():
        wait_until(lambda: model.billed.total() >= 10)
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            sortyard.load(project.path).classify(frame)
    finally:
        signal.signal(signal.SIGINT, before)

    bought = frame[frame["text"].isin(list(model.billed))]
    assert 10 <= len(bought) < 2000
    sortyard.load(project.path).classify(bought)
    assert model.billed.total() == len(bought)


def test_outputs_keep_their_types_beside_a_blank_row(project, model, tmp_path):
    model.reply = lambda body: render(body, stars=4, angry=True, topics=["login"])
    classifier = sortyard.Classifier(
        instructions="Read it.",
        inputs="text",
        outputs={"stars": "int", "angry": "bool", "topics": {"list_of": LABELS}},
        adapter="json",
        model=project.content["model"],
    )

    out = classifier.classify(pd.DataFrame({"text": ["a", None]}))

    assert out["predicted_stars"].tolist() == [4, pd.NA] and out["predicted_angry"].dtype == "boolean"
    assert out["predicted_topics"].tolist() == [["login"], None]
    assert list(classifier.classify(pd.DataFrame({"text": []}))) == list(out)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"body": ["a"]}), "no column 'text'"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "could each be"),
        (pd.DataFrame({"text": ["a"], "prediction_error": [None]}), "already has 'prediction_error'"),
        (["a"], "not list"),
    ],
)
def test_a_frame_that_does_not_fit_is_refused_before_anything_is_sent(project, model, frame, message):
    with pytest.raises(sortyard.InputError, match=message):
        sortyard.load(project.path).classify(frame)
    assert not model.bodies


def test_cells_of_mixed_types_are_sent_as_text(project, model):
    sortyard.load(project.path).classify(pd.DataFrame({"text": ["a", 7, 2.5, None, "half \ud83d"]}))

    assert sorted(map(text_of, model.bodies)) == ["2.5", "7", "a", "half ?"]


@given(
    st.one_of(
        st.lists(st.none() | kind, min_size=1, max_size=5)
        for kind in (
            st.text(),
            st.integers(-(2**53), 2**53),
            st.floats(),
            st.booleans(),
            st.dates(),
            st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1)),
            st.lists(st.integers(0, 9), min_size=1, max_size=3),
        )
    )
)
def test_a_value_has_the_same_key_in_a_file_and_in_pandas(values):
    table = pa.table({"value": values})

    assert row_keys([to_arrow(table.to_pandas()["value"])]) == row_keys(normalise(table).columns)


def test_pandas_needs_neither_spark_nor_airflow_and_the_package_imports_nothing(project):
    script = """
import sys
sys.modules.update(dict.fromkeys(["pyspark", "pysail", "airflow", "sklearn", "deltalake"]))
import sortyard
assert not {"pydantic", "pyarrow", "dspy"} & set(sys.modules)
import pandas
print(sortyard.load("job.yaml").classify(pandas.DataFrame({"text": ["on login"]}))["predicted_topic"][0])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, text=True) == "login\n"


def test_on_databricks_a_home_on_the_cluster_is_refused(project, monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "18.0")
    with pytest.raises(sortyard.JobError, match="would be lost"):
        sortyard.load(project.path)


def test_on_databricks_the_home_is_the_volume_and_the_driver_reads_the_secret(project, model, monkeypatch):
    from sortyard.classifier.place import choose_home, connect_here

    secrets = types.SimpleNamespace(get=lambda scope, key: {("team", "token"): TOKEN}[scope, key])
    spark = types.SimpleNamespace(conf={"spark.databricks.workspaceUrl": model.origin})
    runtime = types.SimpleNamespace(dbutils=types.SimpleNamespace(secrets=secrets), spark=spark)
    monkeypatch.setitem(sys.modules, "databricks.sdk.runtime", runtime)
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "18.0")
    project.content["model"] = {"name": "fake", "price": PRICE, "auth": {"secret_scope": "team", "token_key": "token"}}
    job = project.set(databricks={"volume": "/Volumes/main/labels/home"}).job

    assert str(choose_home(job).root) == "/Volumes/main/labels/home"
    with connect_here(job) as endpoint:
        assert (endpoint.url, endpoint.credentials.secret) == (model.url, TOKEN)


def test_an_embedded_model_lives_as_long_as_its_classifier_or_a_udf(project, model, monkeypatch):
    running = []

    @contextmanager
    def serve(_):
        running.append(served := Served(model.url, "fake", TOKEN, 2, "main"))
        try:
            yield served
        finally:
            running.remove(served)

    monkeypatch.setattr("sortyard.embedded.serve", serve)
    project.content["model"] = {"name": "hf:some/model"}
    classifier = sortyard.load(project.set().path)
    assert not running
    for text in ("on login", "on delivery"):
        classifier.classify(pd.DataFrame({"text": [text]}))
    assert len(running) == 1
    del classifier
    gc.collect()
    assert not running

    classifier = sortyard.load(project.path)
    classifier.udf()
    classifier = weakref.ref(classifier)
    gc.collect()
    assert running
    classifier().close()
    assert not running


def test_tolerance_applies_to_a_whole_frame(project, model):
    Packer(model)
    frame = pd.DataFrame({"text": make_texts(2000)})

    out = sortyard.load(project.set(tolerance=0.1, program={"instructions": INSTRUCTIONS}).path).classify(frame)

    assert (out["predicted_topic"] == frame["text"].map(topic_of)).mean() >= 0.9
    assert "pack" in set(out["prediction_source"]) and len(model.bodies) < 1000
