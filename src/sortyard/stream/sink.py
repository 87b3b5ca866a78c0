"""Appends a batch to the stream's Delta table, in a transaction that the table takes only once."""

import datetime as dt
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from deltalake import CommitProperties, Transaction

from sortyard.classifier.place import on_databricks
from sortyard.errors import JobError
from sortyard.job import Job
from sortyard.job.output import Output
from sortyard.labelling.columns import RUN_DATE
from sortyard.output.catalog import CatalogTable
from sortyard.output.folder import DeltaFolder
from sortyard.spark.shards import column

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class FolderSink(DeltaFolder):
    def append(self, labelled: Path, schema: pa.Schema, date: dt.date, commit: int) -> int:
        table = self._open(schema)
        if (table.transaction_version(self.job) or 0) < commit:
            once = CommitProperties(app_transactions=[Transaction(self.job, commit)])
            self._write(table, labelled, schema, date, mode="append", commit_properties=once)
        return table.version()


class CatalogSink(CatalogTable):
    def exists(self) -> bool:
        return self.spark.catalog.tableExists(self._sql_name)

    def append(self, labelled: Path, schema: pa.Schema, date: dt.date, commit: int) -> int:
        from pyspark.sql import functions

        renamed = (column(old).alias(new) for old, new in zip(schema.names, self.check(schema), strict=True))
        rows = self.spark.read.parquet(str(labelled)).select(*renamed, functions.lit(date).alias(RUN_DATE))
        writer = rows.write.format("delta").mode("append")
        writer.options(mergeSchema=True, txnAppId=self.job, txnVersion=commit).saveAsTable(self._sql_name)
        return self._version()


def output_of(job: Job) -> Output:
    output = (job.stream and job.stream.output) or job.output
    if output.path and on_databricks():
        raise JobError("output.path: on Databricks, a stream writes to a catalog table: `table: CATALOG.SCHEMA.TABLE`")
    return output


def sink_of(job: Job, stream_id: str, spark: "SparkSession") -> FolderSink | CatalogSink:
    """The table belongs to this very stream: a dated run would replace its rows, and a new checkpoint repeat them."""
    output, owner = output_of(job), f"{job.name}-stream-{stream_id}"
    return FolderSink(output.path, owner) if output.path else CatalogSink(spark, str(output.table), owner)
