"""Starts the simulated endpoint and times whole commands against it."""

import csv
import json
import os
import resource
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import psutil
import yaml

LABELS = ["CONCLUSIONS", "RESULTS", "METHODS", "OBJECTIVE", "BACKGROUND"]
LIMITS = {
    "instant": {},
    "seed": {"requests_per_second": 200},
    "stormy": {"requests_per_second": 200},
    "quota": {"requests_per_second": 200, "input_tokens_per_minute": 1e6, "output_tokens_per_minute": 1e5},
    "small": {"requests_per_second": 2, "input_tokens_per_minute": 2e5, "output_tokens_per_minute": 1e4},
}
ENVIRONMENT = {"REFEREE_TOKEN": "test-token", "REFEREE_ID": "client", "REFEREE_SECRET": "not-a-real-secret"}


@dataclass(frozen=True)
class Referee:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/serving-endpoints"

    def stats(self) -> dict[str, Any]:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/stats") as response:
            return json.load(response)


@contextmanager
def referee(script: Path, answers: str, *flags: str) -> Iterator[Referee]:
    """`answers` is CSV:TEXT_COLUMN:LABEL_COLUMN. ENDPOINT_PYTHON may name a faster interpreter for it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        endpoint = Referee(probe.getsockname()[1])
    python = os.environ.get("ENDPOINT_PYTHON", sys.executable)
    process = subprocess.Popen([python, script, answers, "--port", str(endpoint.port), *flags])
    try:
        for _ in range(300):
            try:
                endpoint.stats()
                break
            except OSError:
                time.sleep(0.1)
        yield endpoint
    finally:
        process.terminate()
        process.wait()


def write_rows(source: Path, text_column: str, count: int, path: Path) -> None:
    """The first distinct texts of a file. Past its end they repeat with a number, which makes them new rows."""
    with source.open(newline="", encoding="utf-8") as file:
        rows = list({row[text_column].strip(): row for row in csv.DictReader(file)}.values())
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for at, row in enumerate(islice(cycle(rows), count)):
            suffix = f" #{at}" if at >= len(rows) else ""
            writer.writerow(row | {"id": str(at), text_column: row[text_column].strip() + suffix})


def pubmed_job(folder: Path, data: Path, url: str, rows: int, model: dict[str, Any], **keys: Any) -> Path:
    write_rows(data / "pubmed_rows.csv", "description", rows, folder / "rows.csv")
    job = {
        "name": "benchmark",
        "input": {"path": "rows.csv", "id": "id"},
        "program": {
            "path": str(data / "pubmed_program.json"),
            "inputs": ["description"],
            "outputs": {"target": LABELS},
        },
        "model": {"name": "databricks-gpt-oss-20b", "url": url, "auth": {"token_env": "REFEREE_TOKEN"}} | model,
        "output": {"path": "out"},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job | keys))
    return folder / "job.yaml"


class Gauge(threading.Thread):
    """Samples a process and its descendants, since the kernel's own totals miss those that nobody waits for."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        super().__init__(daemon=True)
        self._process = process
        self.peak_bytes = 0
        self.cpu_seconds: dict[int, float] = {}

    def run(self) -> None:
        while self._process.returncode is None:
            with suppress(psutil.Error):
                root = psutil.Process(self._process.pid)
                family = [root, *root.children(recursive=True)]
                self.peak_bytes = max(self.peak_bytes, sum(member.memory_info().rss for member in family))
                self.cpu_seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            time.sleep(0.25)


def timed(
    command: Sequence[str | Path], folder: Path, meanwhile: Callable[[subprocess.Popen[str]], None] | None = None
) -> dict[str, Any]:
    """Run a command with its home in `folder`. Gives its JSON output, if any, with wall and CPU time."""
    environment = (
        os.environ | ENVIRONMENT | {"SORTYARD_HOME": str(folder / "home"), "AIRFLOW_HOME": str(folder / "airflow")}
    )
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        gauge = Gauge(process)
        gauge.start()
        if meanwhile:
            meanwhile(process)
        output = process.communicate()[0]
    ended = time.monotonic()
    gauge.join()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    last = output.rstrip().rpartition("\n")[2]
    return (json.loads(last) if last.startswith("{") else {}) | {
        "exit": process.returncode,
        "wall_seconds": ended - started,
        "process_cpu_seconds": max(
            after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, sum(gauge.cpu_seconds.values())
        ),
        "peak_megabytes": gauge.peak_bytes / 1e6,
    }


def run_command(job: Path, *flags: str) -> list[str | Path]:
    return [sys.executable, "-m", "sortyard", "run", job, "--json", *flags]
