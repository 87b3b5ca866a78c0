"""`tolerance` through the whole command."""

import subprocess
import sys
from collections import Counter

import pytest

from sortyard.cli.summary import summarise
from sortyard.store.records import Record
from tests.fakes.savings import make_texts, topic_of


def rows_of(texts):
    return [{"id": str(at), "text": text, "topic": topic_of(text)} for at, text in enumerate(texts)]


@pytest.mark.parametrize("spark", ["sail", pytest.param("local-cluster[2,1,1024]", marks=pytest.mark.java)])
def test_the_record_shows_the_mix_the_bound_and_the_saving(labeller, project, model, spark):
    project.write(rows_of(make_texts(300, start=9000, hard=0)), "examples")
    project.set(tolerance=0.1, program={"examples": "rows/examples.csv"}).write(rows_of(make_texts(2000, hard=0.02)))

    result = project.run("--spark", spark)

    assert result.exit == 0, result.stderr
    record, savings = result.record, result.record["savings"]
    assert savings["mix"] == Counter(row["prediction_source"] for row in project.published())
    assert savings["mix"].keys() == {"model", "pack", "student"}
    assert (savings["bound"], record["accuracy"] >= 0.9) == (0.1, True)
    assert (record["rows_bought"], record["rows_reused"], record["model_usd"]) == (2000, 0, pytest.approx(model.usd))
    assert savings["saving_factor"] == pytest.approx(savings["exact_usd"] / model.usd)
    assert savings["saving_factor"] > 4
    assert "at most 10.0 points" in summarise(Record(**record))

    again = project.run().record
    assert (again["requests"], again["rows_reused"], again["savings"]["mix"]) == (0, 2000, savings["mix"])

    # Long enough to be served by the driver, which must honour the same certificates.
    project.write(rows_of(11 * make_texts(2000, hard=0.02)))
    assert project.run().exit == 0
    first, again = project.published(), project.run().record
    assert (again["requests"], again["rows_reused"], project.published() == first) == (0, 22_000, True)
    assert "student" in again["savings"]["mix"]


def test_the_budget_holds_in_an_audit(labeller, project, model):
    project.set(tolerance=0.1, budget_usd=0.02).write(rows_of(make_texts(2000)))
    result = project.run()
    assert (result.exit, result.record["status"]) == (1, "budget_spent")
    assert 0 < model.usd <= 0.02


def test_other_outputs_are_refused_before_anything_is_spent(project, model):
    project.set(tolerance=0.1, program={"outputs": {"topic": "str"}}).write(rows_of(make_texts(3)))
    result = project.run()
    assert (result.exit, model.bodies) == (2, [])
    assert "tolerance" in result.stderr


def test_at_zero_scikit_learn_is_never_imported(project):
    project.write(rows_of(make_texts(3)))
    command = [sys.executable, "-X", "importtime", "-m", "sortyard", "run", project.path, "--date", "2027-01-01"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "sortyard.savings" in imports
    assert "sklearn" not in imports
