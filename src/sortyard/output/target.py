"""Chooses where a job publishes."""

import datetime as dt
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import pyarrow as pa

from sortyard.job import Job
from sortyard.output.catalog import CatalogTable
from sortyard.output.folder import DeltaFolder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Target(Protocol):
    def check(self, schema: pa.Schema) -> list[str]:
        """Refuse another job's table, or one that these columns do not fit."""

    def publish(self, labelled: Path, schema: pa.Schema, date: dt.date) -> int:
        """Replace one date with these columns of a Parquet folder, atomically; returns the table's version."""


def target_of(job: Job, spark: Callable[[], "SparkSession"]) -> Target:
    if job.output.path is None:
        return CatalogTable(spark(), str(job.output.table), job.name)
    return DeltaFolder(job.output.path, job.name)
