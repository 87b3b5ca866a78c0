"""Times each interface and each peer against the simulated endpoint, one fresh process at a time.

python -m benchmarks.scale ENDPOINT_PY DATA_FOLDER [--who ...] [--rows ...] [--texts ...] [--labels ...] [--profile P]

With no options it runs everything, which takes many hours. Peers' drivers are read from `peers/` beside ENDPOINT_PY.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import LIMITS, Referee, pubmed_job, referee, run_command, timed
from benchmarks.peers import PEERS, peer_accuracy, peer_arguments, prepare_driver

DRIVERS = Path(__file__).with_name("drivers")
RUNS = {"sail": (), "cluster": ("--spark", "local-cluster[2,1,1024]"), "dag": ("--airflow",)}
SCRIPTS = {"pandas": "pandas_frame.py", "frame": "spark_frame.py", "udf": "spark_udf.py"}
EVERYONE = [*RUNS, *SCRIPTS, "stream", *PEERS]
LABEL_SETS = {5: ("pubmed_rows.csv", "description", "target"), 77: ("banking77_rows.csv", "text", "intent")}
INSTRUCTIONS = {77: "Name the intent."}
"""Five labels have a saved program."""
LONG_CHARACTERS = 2000
FIGURES = ("exit", "wall_seconds", "process_cpu_seconds", "peak_megabytes", "accuracy")


def write_known_rows(data: Path, labels: int, texts: str, path: Path) -> list[str]:
    """The texts and labels that the endpoint knows; a long text is a short one repeated. Gives the labels."""
    name, text_column, label_column = LABEL_SETS[labels]
    with (data / name).open(newline="", encoding="utf-8") as file:
        rows = [(row[text_column].strip(), row[label_column]) for row in csv.DictReader(file)]
    if texts == "long":
        rows = [("".join(islice(cycle(text + " "), LONG_CHARACTERS)).strip(), label) for text, label in rows]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "description", "target"), *((at, *row) for at, row in enumerate(rows))])
    return sorted({label for _, label in rows})


def our_command(who: str, job: Path) -> list[Any]:
    if who in RUNS:
        return run_command(job, *RUNS[who])
    if who in SCRIPTS:
        return [sys.executable, DRIVERS / SCRIPTS[who], job, job.with_name("rows.csv"), "sail"]
    return [sys.executable, "-m", "sortyard", "stream", job, "--available-now", "--json", "--spark", "local[2]"]


def stop_after(minutes: float, process: subprocess.Popen[str]) -> None:
    """A case that is stopped shows it in `exit`, and how far it got in `rows_billed`."""
    try:
        process.wait(60 * minutes)
    except subprocess.TimeoutExpired:
        process.terminate()


class Case(NamedTuple):
    endpoint: Referee
    job: Callable[[int], Path]
    """Writes that many rows, and the job file."""
    peer_command: Callable[[Path], list[str]]


@contextmanager
def prepared(texts: str, labels: int, options: argparse.Namespace, folder: Path, *flags: str) -> Iterator[Case]:
    known = folder / "known"
    known.mkdir()
    names = write_known_rows(options.data, labels, texts, known / "pubmed_rows.csv")
    program, instructions = known / "pubmed_program.json", INSTRUCTIONS.get(labels)
    program.symlink_to(options.data / program.name)
    keys: dict[str, Any] = {"budget_usd": 1000, "stream": {"settle_seconds": 0}}
    if instructions:
        keys["program"] = {"inputs": ["description"], "outputs": {"target": names}, "instructions": instructions}
    answers = f"{known}/pubmed_rows.csv:description:target"
    with referee(options.endpoint, answers, "--profile", options.profile, *flags) as endpoint:
        yield Case(
            endpoint,
            lambda rows: pubmed_job(folder, known, endpoint.url, rows, {"limits": LIMITS[options.profile]}, **keys),
            lambda driver: prepare_driver(driver, program, names, instructions, folder),
        )


def measure(who: str, rows: int, texts: str, labels: int, options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    with prepared(texts, labels, options, folder, *["--lenient"] * (who in PEERS)) as case:
        endpoint, job = case.endpoint, case.job(rows)
        if who in PEERS:
            command = case.peer_command(options.endpoint.resolve().with_name("peers") / f"{who}.py")
            command += peer_arguments(who, endpoint.url, rows, options.profile, options.in_flight)
        else:
            command = our_command(who, job)
        result, bill = timed(command, folder, partial(stop_after, options.minutes)), endpoint.stats()
        figures = {key: result.get(key) for key in FIGURES}
        figures |= {key: bill.get(key) for key in ("busy_seconds", "rows_billed", "output_tokens", "usd")}
        if who in PEERS and result["exit"] == 0:
            figures["accuracy"] = peer_accuracy(folder)
        if who in ("sail", "cluster"):
            figures["rerun_seconds"] = timed(command, folder)["wall_seconds"]
    return figures | {"cpu_ms_per_row": 1000 * result["process_cpu_seconds"] / (figures["rows_billed"] or 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint", type=Path)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--who", nargs="+", choices=EVERYONE, default=EVERYONE)
    parser.add_argument("--rows", nargs="+", type=int, default=[50, 1500, 100_000, 1_000_000])
    parser.add_argument("--texts", nargs="+", choices=["short", "long"], default=["short", "long"])
    parser.add_argument("--labels", nargs="+", type=int, choices=LABEL_SETS, default=list(LABEL_SETS))
    parser.add_argument("--profile", choices=LIMITS, default="instant")
    parser.add_argument("--in-flight", type=int, help="requests at once for DSPy and Daft, to tune them")
    parser.add_argument("--minutes", type=float, default=30, help="the longest that one case may take")
    options = parser.parse_args()
    for rows, texts, labels, who in product(options.rows, options.texts, options.labels, options.who):
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(who, rows, texts, labels, options, Path(folder))
        case = {"who": who, "rows": rows, "texts": texts, "labels": labels, "profile": options.profile}
        print(json.dumps(case | figures), flush=True)


if __name__ == "__main__":
    main()
