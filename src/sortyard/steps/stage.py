"""Reads and checks the input once, and leaves it as Parquet with a key on each row."""

import hashlib
import logging
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sortyard.errors import InputError
from sortyard.gate.measure import checksum
from sortyard.gate.verdict import check_blanks, require_passed
from sortyard.inputs import match_columns, read_rows
from sortyard.job.input import Input
from sortyard.job.prices import price_of
from sortyard.labelling.columns import KEY, added_names, prediction_schema
from sortyard.labelling.keys import row_keys
from sortyard.steps.documents import Manifest
from sortyard.steps.frozen import freeze_program
from sortyard.steps.run import Run
from sortyard.store.parquet import write_file
from sortyard.store.segments import prefixes

log = logging.getLogger(__name__)


def stage(run: Run, rows: bool = True) -> Manifest | None:
    """Returns None where the rows are left for the cluster to read: a catalog table, or without `rows`."""
    with run.step("stage"):
        price_of(run.job.model)
        for note in freeze_program(run).notes:
            log.warning(note)
        return stage_rows(run, run.job.input) if rows and run.job.input.path else None


def stage_rows(run: Run, source: Input) -> Manifest:
    spec, read_at = run.job.program, time.time()
    reader = read_rows(
        source,
        run.date,
        required=spec.inputs,
        optional=list(spec.outputs),
        reserved=added_names(spec.outputs),
        sample_by=next((name for name, output in spec.outputs.items() if output.kind in ("label", "bool")), None),
        timezone=run.job.timezone,
    )
    names = reader.schema.names
    inputs = [match_columns(names, [name])[name] for name in spec.inputs]
    ids = list(match_columns(names, [source.id]).values()) if source.id else inputs
    rows = id_checksum = 0
    seen = [np.empty(0, np.int64)]
    shutil.rmtree(run.staged, ignore_errors=True)
    schema = reader.schema.append(pa.field(KEY, pa.binary())).remove_metadata()

    def keyed(batch: pa.RecordBatch) -> pa.RecordBatch:
        nonlocal rows, id_checksum
        keys = row_keys([batch[name] for name in inputs])
        rows += len(batch)
        id_checksum += checksum([batch[name] for name in ids])
        seen.append(prefixes(keys.drop_null()))
        return pa.record_batch([*batch.columns, keys], schema=schema)

    write_file(run.staged / "rows.parquet", schema, map(keyed, reader))
    pa.default_memory_pool().release_unused()  # Or this process would hold what reading took for the whole run.
    if not rows:
        raise InputError("the input has no rows")
    filled = np.concatenate(seen)
    filled.sort()
    with (run.staged / "rows.parquet").open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    manifest = Manifest(
        rows=rows,
        rows_blank=rows - len(filled),
        rows_distinct=int(np.count_nonzero(filled[1:] != filled[:-1])) + bool(len(filled)),
        input_columns=inputs,
        gold_columns=match_columns(names, list(spec.outputs)),
        id_columns=ids,
        id_checksum=id_checksum,
        read_at=read_at,
        digest=digest,
    )
    if run.job.gate.min_accuracy is not None and not manifest.gold_columns:
        log.warning("gate.min_accuracy is not checked: the input has no column named %s.", " or ".join(spec.outputs))
    run.save("manifest", manifest)
    require_passed([check_blanks(run.job.gate, rows, manifest.rows_blank)], "Nothing was spent.")
    return manifest


def input_schema(staged: Path) -> pa.Schema:
    return pa.schema(field for field in pq.read_schema(staged / "rows.parquet") if field.name != KEY)


def output_schema(run: Run) -> pa.Schema:
    return pa.schema([*input_schema(run.staged), *prediction_schema(run.job.program.outputs)])
