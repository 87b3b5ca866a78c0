"""A bounded sample of a run's failed rows, from wherever they are now."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from sortyard.job.block import is_url
from sortyard.labelling.columns import BLANK, ERROR, REUSED, RUN_DATE, SOURCE, VERSION, predicted
from sortyard.store.records import Record

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 50, 8, 300

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FailedRows:
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    """The reason comes last in each."""
    note: str = ""
    query: str = ""


def failed_rows(record: Record) -> FailedRows:
    if not record.rows_failed:
        return FailedRows()
    if not record.labelled and not record.published:
        return FailedRows(note="The run stopped before it wrote its rows down.")
    if not record.labelled and not (is_url(record.output) or Path(record.output).is_absolute()):
        table = ".".join(f"`{part}`" for part in record.output.split("."))
        return FailedRows(
            note="They are in a catalog table, which this page does not read. This query lists them:",
            query=f"SELECT * FROM {table} VERSION AS OF {record.table_version}\n"
            f"WHERE {RUN_DATE} = '{record.date}' AND {ERROR} <> '{BLANK}'",
        )
    try:
        return _sample(_dataset(record))
    except (OSError, DeltaError, pa.ArrowException) as error:
        log.info("Cannot read the failed rows of run %s: %s", record.run_id, error)
        place = record.labelled or f"version {record.table_version} of {record.output}"
        return FailedRows(note=f"They were written to {place}, which is gone or cannot be read from this machine.")


def _dataset(record: Record) -> ds.Dataset:
    if record.labelled:
        return ds.dataset(record.labelled, format=ds.ParquetFileFormat(pre_buffer=False))
    if not is_url(record.output) and not Path(record.output).is_dir():
        raise FileNotFoundError(record.output)  # deltalake would create the folder.
    table = DeltaTable(record.output, version=record.table_version)
    return table.to_pyarrow_dataset(file_pruning_predicate=[(RUN_DATE, "=", record.date.isoformat())])


def _sample(dataset: ds.Dataset) -> FailedRows:
    added = (predicted(""), ERROR, SOURCE, VERSION, RUN_DATE, REUSED)
    names = [name for name in dataset.schema.names if not name.startswith(added)]
    found = dataset.head(
        MAX_ROWS,
        columns={name: ds.field(name) for name in (*names, ERROR)},
        filter=ds.field(ERROR) != BLANK,
        batch_size=4096,
        batch_readahead=1,
        fragment_readahead=1,
    )
    filled = [name for name in names if found[name].null_count < len(found)]
    # Of a wide table, keep the first column, which is usually the id, and those with the most text.
    longest = sorted(filled[1:], key=lambda name: -found[name].nbytes)[: MAX_COLUMNS - 1]
    shown = [*filled[:1], *(name for name in filled if name in longest), ERROR]
    return FailedRows(shown, [[_cell(row[name]) for name in shown] for row in found.select(shown).to_pylist()])


def _cell(value: Any) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}… ({len(text):,} characters)"
