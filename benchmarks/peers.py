"""Prepares a peer's driver, with its tuned flags, and scores the labels that it writes."""

import csv
import json
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import LABELS

PEERS = {
    "row_udf_spark": "",
    "dspy_batch": "--max-tokens 256 --lean --retries 20 --threads {0} --connections {0}",
    "daft_prompt": "--chat --batch-rows 1 --max-tokens 256 --retries 20 --concurrency {0}",
    "openaivec_pandas": "--batch-size 32 --max-tokens 1100 --retries 20 --concurrency 64",
}
IN_FLIGHT = {("dspy_batch", "instant"): 32, ("daft_prompt", "instant"): 4}
"""The best of 4, 8 and 32 on 5,000 rows. Elsewhere it is 250, to hide the endpoint's latency."""


def prepare_driver(driver: Path, program: Path, labels: list[str], instructions: str | None, folder: Path) -> list[str]:
    """Copies a driver and its program to `folder`, and installs the peer. Gives the command, less its arguments.

    With `instructions`, the copies ask for `labels`: in the signature where the driver has one, else in words.
    """
    source, state = driver.read_text(), json.loads(program.read_text())
    if instructions:
        signature = f"Literal{json.dumps(LABELS)}"
        wording = instructions if signature in source else f"{instructions} It is one of: {', '.join(labels)}"
        state["generate_classification"]["signature"]["instructions"] = wording
        source = source.replace(signature, f"Literal{json.dumps(labels)}")
    (folder / "program.json").write_text(json.dumps(state))
    script, uv = folder / driver.name, str(Path(sys.executable).with_name("uv"))
    script.write_text(source)
    subprocess.run([uv, "sync", "--quiet", "--compile-bytecode", "--script", script], check=True)  # Before the clock.
    return [uv, "run", "--quiet", "--script", str(script)]


def peer_arguments(who: str, url: str, rows: int, profile: str, in_flight: int | None) -> list[str]:
    flags = PEERS[who].format(in_flight or IN_FLIGHT.get((who, profile), 250)).split()
    return [url, "rows.csv", str(rows), "program.json", "out.csv", *flags]


def peer_accuracy(folder: Path) -> float:
    with (folder / "rows.csv").open(newline="", encoding="utf-8") as file:
        gold = {row["id"]: row["target"] for row in csv.DictReader(file)}
    with (folder / "out.csv").open(newline="", encoding="utf-8") as file:
        return sum(row["label"].strip() == gold[row["id"]] for row in csv.DictReader(file)) / len(gold)
