"""A user's project in a temporary folder: a job file, its rows, and the real command line."""

import csv
import json
import subprocess
import sys
import time
from dataclasses import dataclass

import pyarrow as pa
import yaml
from deltalake import DeltaTable

from sortyard.job import load_job
from sortyard.store.home import Home
from tests.fakes.model import LABELS, PRICE

DATE = "2027-01-01"


def make_rows(count, start=0):
    topics = (LABELS[at % len(LABELS)] for at in range(start, start + count))
    return [{"id": str(at), "text": f"note {at} on {topic}", "topic": topic} for at, topic in enumerate(topics, start)]


def stall_after(model, answered):
    """The first rows are answered and the rest stay in flight."""
    model.fault = lambda *_: len(model.billed) >= answered and "stall"


def stored(project):
    return sum(int(path.stem.split("_")[-1]) for path in project.home.ledger().rglob("[!.]*.parquet"))


def wait_until(condition, seconds=120):
    give_up_at = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up_at, "the condition never came true"
        time.sleep(0.05)


@dataclass
class Result:
    exit: int
    record: dict
    stderr: str


class Project:
    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.path, self.home = folder / "job.yaml", Home(folder / "home")
        self.content = {
            "name": "notes",
            "input": {"path": "rows/{date}.csv", "id": "id"},
            "program": {"instructions": "Name the topic.", "inputs": ["text"], "outputs": {"topic": LABELS}},
            "model": {"name": "fake", "url": model.url, "auth": {"token_env": "FAKE_TOKEN"}, "price": PRICE},
            "output": {"path": "out"},
        }
        self.set()

    def set(self, **keys):
        """Change the job file. A block is merged into the one that is there."""
        for key, value in keys.items():
            self.content[key] = self.content.get(key, {}) | value if isinstance(value, dict) else value
        self.path.write_text(yaml.safe_dump(self.content, sort_keys=False))
        return self

    @property
    def job(self):
        return load_job(self.path)

    def write(self, rows, date=DATE):
        (self.folder / "rows").mkdir(exist_ok=True)
        with (self.folder / "rows" / f"{date}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return rows

    def start(self, *flags, date=DATE):
        command = [sys.executable, "-m", "sortyard", "run", self.path, "--date", date, "--json", *flags]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=self.folder)

    def finish(self, process):
        out, err = process.communicate(timeout=600)
        return Result(process.returncode, json.loads(out) if out else {}, err)

    def run(self, *flags, date=DATE):
        return self.finish(self.start(*flags, date=date))

    def published(self, date=None):
        rows = pa.table(DeltaTable(self.folder / "out").scan()).to_pylist()
        return sorted((row for row in rows if date in (None, str(row["run_date"]))), key=lambda row: int(row["id"]))
