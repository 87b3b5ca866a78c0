"""Kills, signals and the budget, through the real command."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from sortyard.store.records import read_records
from tests.fakes.model import TOKEN, refuse
from tests.fakes.project import DATE, make_rows, stall_after, stored, wait_until

CLUSTER = "local-cluster[2,1,1024]"
ROWS, ANSWERED = 300, 200


def assert_complete(project, rows):
    assert [row["predicted_topic"] for row in project.published()] == [row["topic"] for row in rows]


def test_after_kill_9_only_what_was_in_flight_is_bought_again_and_its_cost_stays_on_record(project, model):
    rows = project.write(make_rows(ROWS))
    stall_after(model, ANSWERED)
    process = project.start()
    wait_until(lambda: stored(project) >= ANSWERED and len(model.billed) == ROWS)
    process.kill()
    project.finish(process)
    first_bill, model.fault = model.usd, lambda *_: None

    retry = project.run()

    assert (retry.exit, retry.record["rows_reused"], retry.record["requests"]) == (0, ANSWERED, ROWS - ANSWERED)
    assert_complete(project, rows)
    _, killed = read_records(project.home, "notes")
    assert killed.status == "killed"
    assert killed.model_usd + killed.unconfirmed_usd >= first_bill


@pytest.mark.java
def test_a_killed_spark_worker_is_retried_without_buying_its_answers_again(project, model):
    rows = project.write(make_rows(ROWS))
    stall_after(model, ANSWERED)
    process = project.start("--spark", CLUSTER)
    wait_until(lambda: stored(project) >= ANSWERED and len(model.billed) == ROWS, seconds=500)
    answered = list(model.billed)[:ANSWERED]
    model.fault = lambda *_: None
    port = int(model.origin.rsplit(":", 1)[1])
    family = psutil.Process(process.pid).children(recursive=True)
    next(p for p in family if any(c.raddr and c.raddr.port == port for c in p.net_connections())).kill()

    result = project.finish(process)

    assert result.exit == 0, result.stderr
    assert_complete(project, rows)
    assert {model.billed[text] for text in answered} == {1}
    assert result.record["model_usd"] + result.record["unconfirmed_usd"] >= model.usd


@pytest.mark.parametrize(
    ("number", "spark"),
    [(signal.SIGINT, "sail"), (signal.SIGTERM, "sail"), pytest.param(signal.SIGINT, CLUSTER, marks=pytest.mark.java)],
)
def test_a_signal_keeps_what_was_bought_and_leaves_no_process(project, model, number, spark):
    project.write(make_rows(ROWS))
    stall_after(model, 50)
    process = project.start("--spark", spark)
    wait_until(lambda: len(model.billed) > 100, seconds=500)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)

    result = project.finish(process)

    assert (result.exit, result.record["status"], result.record["published"]) == (1, "interrupted", False)
    assert stored(project) == 50
    _, alive = psutil.wait_procs(family, timeout=10)
    assert not [p for p in alive if p.status() != psutil.STATUS_ZOMBIE]


def test_at_the_cap_nothing_is_published_and_a_higher_cap_buys_nothing_again(project, model):
    rows = project.set(budget_usd=0.015).write(make_rows(ROWS))
    stopped = project.run()
    assert (stopped.exit, stopped.record["status"], stopped.record["published"]) == (1, "budget_spent", False)
    assert f"Finishing the other {ROWS - len(model.billed)} distinct rows would cost about $" in stopped.stderr
    assert project.run().exit == 1
    assert model.usd <= 0.015

    assert project.set(budget_usd=1).run().exit == 0
    assert list(model.billed.values()) == [1] * ROWS
    assert_complete(project, rows)


def test_a_token_that_the_server_echoes_reaches_no_message_and_no_file(project, model, monkeypatch):
    monkeypatch.setenv("FAKE_TOKEN", f"{TOKEN}\n")
    model.fault = lambda text, _: "1" in text and refuse(400, f"guardrail, for Bearer {TOKEN}")
    project.write(make_rows(3))
    result = project.run()
    assert "for Bearer ***" in result.stderr
    assert TOKEN not in result.stderr + str(result.record)
    assert not [path for path in project.folder.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def start_hopeless_run(project, model, seconds):
    """A run that the driver will stop for its budget, with replies in flight that take this much longer."""
    project.set(budget_usd=1, model={"limits": {"requests_per_second": 50}}).write(make_rows(30_000))
    model.fault = lambda *_: setattr(model, "latency", seconds * (len(model.billed) >= 30))
    process = project.start()
    wait_until(lambda: list(project.home.root.rglob("stop.json")))
    return process


def test_a_run_stopped_for_its_budget_waits_for_the_replies_that_it_has_paid_for(project, model):
    result = project.finish(start_hopeless_run(project, model, seconds=4.5))

    assert (result.exit, result.record["status"], result.record["unconfirmed_usd"]) == (1, "budget_spent", 0)
    assert stored(project) == len(model.billed) > 30


def test_a_signal_ends_that_wait(project, model):
    process = start_hopeless_run(project, model, seconds=300)
    process.terminate()

    result = project.finish(process)

    assert (result.exit, result.record["status"], stored(project)) == (1, "interrupted", 30)
    assert result.record["model_usd"] + result.record["unconfirmed_usd"] >= model.usd


def test_a_signal_gives_status_1_while_sail_is_busy_with_work_that_spends_nothing(project):
    project.write(make_rows(3))
    script = """
import os, runpy, signal, time
from sortyard.spark import windows

def endless(rows):
    os.kill(os.getpid(), signal.SIGTERM)
    while True:
        time.sleep(0.001)

windows._distinct = endless
runpy.run_module("sortyard", run_name="__main__")
"""
    command = [sys.executable, "-c", script, "run", project.path, "--date", DATE, "--json"]

    done = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "interrupted")
