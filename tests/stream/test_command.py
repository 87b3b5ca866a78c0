"""The command, in processes of its own."""

import json
import shlex
import signal
import subprocess
import sys

import psutil
import pytest
import yaml
from deltalake import DeltaTable

from sortyard.errors import BudgetSpent, InputError, JobError
from sortyard.store.lease import Lease
from sortyard.stream.command import stream
from sortyard.stream.query import Session
from tests.fakes.manual import example
from tests.fakes.project import make_rows, stall_after, stored, wait_until


def start(project, *arguments):
    command = [sys.executable, "-m", "sortyard", *arguments, "--json"]
    return subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True)


@pytest.mark.java
def test_each_row_appears_once_after_a_kill_and_a_restart(project, model):
    def deliver(rows, name):
        project.write(rows)
        (project.folder / "rows" / "2027-01-01.csv").rename(project.folder / "inbox" / name)

    def published():
        return sorted(map(int, DeltaTable(project.folder / "out/live").to_pyarrow_table()["id"].to_pylist()))

    (project.folder / "inbox").mkdir()
    project.set(**yaml.safe_load(example("streaming.md", "Example", "yaml")))
    project.set(model={"limits": {"requests_per_second": 20}}, stream={"settle_seconds": 0.5})
    deliver(make_rows(5), "a.csv")
    with start(project, "stream", "job.yaml") as first:
        try:
            wait_until(lambda: model.billed.total() == 5 or first.poll() is not None, 400)
            deliver(make_rows(200, 5), "b.csv")
            wait_until(lambda: model.billed.total() >= 100 or first.poll() is not None, 400)
            children = psutil.Process(first.pid).children(recursive=True)
        finally:
            first.send_signal(signal.SIGKILL)
    _, alive = psutil.wait_procs(children, timeout=60)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
    assert published() == list(range(5))
    deliver(make_rows(5, 205), "c.csv")

    with start(project, *shlex.split(example("streaming.md", "Example", "sh"))[1:]) as second:
        summary = json.loads(second.communicate()[0])

    assert second.returncode == 0 and published() == list(range(210))
    assert (summary["rows"], summary["batches"], summary["held"]) == (205, 2, [])
    assert summary["rows_reused"] > 0


@pytest.mark.java
def test_a_signal_while_the_stream_is_stopping_for_its_budget_keeps_what_was_bought(project, model):
    project.write(make_rows(500))
    stall_after(model, 30)
    with start(project, "stream", "job.yaml", "--available-now", "--spark", "local[1]") as process:
        try:
            wait_until(lambda: len(model.billed) > 30 and stored(project) == 30, 400)
            (alive,) = project.home.root.glob("**/work/*/attempts/*/alive.json")
            Lease(alive.parent).revoke(BudgetSpent("the budget is spent"))
        finally:
            process.terminate()
        summary = json.loads(process.communicate()[0])

    assert (process.returncode, summary["published"], stored(project)) == (1, False, 30)
    assert summary["rows_answered"] == 30
    assert summary["model_usd"] + summary["unconfirmed_usd"] >= model.usd


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"input": {"path": "typo"}}, InputError, "no such folder"),
        ({"input": {"path": "typo/*.csv"}}, InputError, "no such folder"),
        ({"input": {"sample": {"per_label": 1}}}, JobError, "follows every row"),
        ({"stream": {"output": {"table": "a.b.c"}}}, JobError, "no Delta catalog"),
    ],
)
@pytest.mark.java
def test_a_stream_that_cannot_work_is_refused_before_spark_starts(project, keys, error, message):
    with pytest.raises(error, match=message):
        stream(project.set(**keys).path)


def test_a_second_process_is_refused(project):
    first, second = (Session.begin(project.job, project.home) for _ in range(2))

    with first.alone(), pytest.raises(JobError, match="already running"), second.alone():
        pass
