"""Times `run` on rows that the ledger already holds. The ledger is filled by script, which spares buying them first.

python -m benchmarks.rerun ENDPOINT_PY DATA_FOLDER [--rows N]
"""

import argparse
import datetime as dt
import json
import shutil
import tempfile
from itertools import product
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import run_command, timed
from benchmarks.scale import FIGURES, LABEL_SETS, RUNS, prepared
from sortyard.labelling.keys import row_keys
from sortyard.store.ledger import Ledger
from sortyard.store.segments import ENTRY


def fill(ledger: Ledger, rows: Path) -> None:
    for batch in pyarrow.csv.open_csv(rows, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True)):
        answers = [json.dumps({"target": label}) for label in batch["target"].to_pylist()]
        same = ([value] * len(batch) for value in ("model", None, 1150, 82, dt.datetime.now(dt.UTC)))
        ledger.append(pa.table([row_keys([batch["description"]]), answers, *same], schema=ENTRY))
        ledger.compact()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint", type=Path)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.set_defaults(profile="instant")
    options = parser.parse_args()
    for texts, labels in product(["short", "long"], LABEL_SETS):
        with tempfile.TemporaryDirectory() as name, prepared(texts, labels, options, folder := Path(name)) as case:
            timed(run_command(case.job(1)), folder)  # Names the ledger's folder.
            (held,) = (folder / "home/ledger/v1").iterdir()
            job = case.job(options.rows)
            fill(Ledger(held), folder / "rows.csv")
            for who in ("sail", "cluster"):
                shutil.rmtree(folder / "out")
                result = timed(run_command(job, *RUNS[who]), folder)
                figures = {key: result.get(key) for key in (*FIGURES, "rows_reused", "requests", "step_seconds")}
                print(json.dumps({"who": who, "texts": texts, "labels": labels} | figures), flush=True)


if __name__ == "__main__":
    main()
