"""A Delta table at a path, committed with `deltalake`."""

import datetime as dt
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import DeltaTable, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError

from sortyard.errors import JobError
from sortyard.job.block import is_url
from sortyard.labelling.columns import RUN_DATE
from sortyard.output.fit import OWNER_PROPERTY, fitted_names, require_owner
from sortyard.store.parquet import read_parquet

COMMIT_TRIES = 8
ROWS_PER_GROUP = 65_536
"""The writer holds a row group in memory, and its own default is a million rows."""


@dataclass(frozen=True)
class DeltaFolder:
    location: str
    job: str

    def check(self, schema: pa.Schema) -> list[str]:
        """Refuse a table that these columns cannot go into; returns their names in it."""
        if not self.exists():
            if not is_url(self.location):
                self._require_usable_folder()
            return schema.names
        table = DeltaTable(self.location)
        require_owner(self.location, table.metadata().configuration.get(OWNER_PROPERTY), self.job)
        return fitted_names(self.location, pa.schema(table.schema().to_arrow()), schema)

    def publish(self, labelled: Path, schema: pa.Schema, date: dt.date) -> int:
        """Replace one date in one commit; returns the table version that holds it."""
        for tries_left in reversed(range(COMMIT_TRIES)):
            table = self._open(schema)
            try:
                self._write(table, labelled, schema, date, mode="overwrite", predicate=f"{RUN_DATE} = '{date}'")
                break
            except CommitFailedError:
                if not tries_left:
                    raise
                time.sleep(random.uniform(0.05, 0.5))
        return table.version()

    def read(self, date: dt.date, version: int, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        table = DeltaTable(self.location, version=version)
        dataset = table.to_pyarrow_dataset(file_pruning_predicate=[(RUN_DATE, "=", date.isoformat())])
        spelling = {name.casefold(): name for name in dataset.schema.names}
        wanted = {name: ds.field(spelling[name.casefold()]) for name in columns}
        return iter(dataset.to_batches(columns=wanted, batch_readahead=1, fragment_readahead=1))

    def _stored(self, schema: pa.Schema) -> pa.Schema:
        return pa.schema(zip([*self.check(schema), RUN_DATE], [*schema.types, pa.date32()], strict=True))

    def _open(self, schema: pa.Schema) -> DeltaTable:
        if not self.exists():
            with suppress(DeltaError):  # Another date's run may be creating it too.
                DeltaTable.create(
                    self.location,
                    self._stored(schema),
                    partition_by=RUN_DATE,
                    configuration={OWNER_PROPERTY: self.job},
                    raise_if_key_not_exists=False,
                )
        return DeltaTable(self.location)

    def _write(self, table: DeltaTable, labelled: Path, schema: pa.Schema, date: dt.date, **how: Any) -> None:
        stored = self._stored(schema)
        batches = (
            pa.record_batch([*batch.columns, pa.repeat(date, len(batch))], names=stored.names).cast(stored)
            for batch in read_parquet(labelled, schema.names)
        )
        write_deltalake(
            table,
            pa.RecordBatchReader.from_batches(stored, batches),
            schema_mode="merge",
            writer_properties=WriterProperties(max_row_group_size=ROWS_PER_GROUP, compression="SNAPPY"),
            **how,
        )

    def exists(self) -> bool:
        return (is_url(self.location) or Path(self.location).is_dir()) and DeltaTable.is_deltatable(self.location)

    def _require_usable_folder(self) -> None:
        folder = Path(self.location)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise JobError(f"output.path: cannot create {folder}: {error.strerror}") from None
        if any(not path.name.startswith((".", "_", f"{RUN_DATE}=")) for path in folder.iterdir()):
            raise JobError(f"output.path: {folder} holds other files and no Delta table; choose an empty folder")
