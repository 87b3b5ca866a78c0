# /// script
# requires-python = ">=3.14"
# dependencies = ["matplotlib"]
# ///
"""Draws the chart of docs/benchmarks.md from the output of `benchmarks.scale`.

uv run benchmarks/chart.py FIGURES.jsonl docs/images/cpu.png
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

OURS = {
    "pandas": "pandas",
    "frame": ".classify(df)",
    "udf": "UDF",
    "sail": "run, Sail",
    "dag": "DAG",
    "stream": "stream, Apache Spark",
    "cluster": "run, two-worker Apache Spark",
}
PEERS = {
    "openaivec_pandas": "openaivec, 32 rows a call",
    "daft_prompt": "Daft",
    "dspy_batch": "DSPy batch",
    "row_udf_spark": "row-by-row UDF",
}
CASE = {"rows": 100_000, "texts": "short", "labels": 5, "profile": "instant", "exit": 0}


def main(figures: Path, image: Path) -> None:
    runs = map(json.loads, figures.read_text().splitlines())
    cpu = {run["who"]: run["cpu_ms_per_row"] for run in runs if CASE.items() <= run.items()}
    order = sorted(cpu, key=cpu.__getitem__, reverse=True)
    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    bars = axes.barh(
        [PEERS.get(who) or f"sortyard: {OURS[who]}" for who in order],
        [cpu[who] for who in order],
        color=["#9aa0a6" if who in PEERS else "#1a66c2" for who in order],
    )
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_xlabel("CPU milliseconds a row, all processes and start-up included")
    axes.set_title("100,000 short rows on a simulated endpoint", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(image, dpi=110)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
