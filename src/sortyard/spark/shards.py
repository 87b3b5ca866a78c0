"""Spreads labelling over a cluster: the distinct inputs go out in key ranges, and the answers are joined back."""

import asyncio
import math
import socket
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from sortyard.engine.endpoint import Endpoint
from sortyard.errors import JobError, SortyardError
from sortyard.labelling.columns import BLANK, ERROR, KEY, REUSED, VERSION
from sortyard.labelling.label import Order, label, program_version
from sortyard.spark.parquet import write_parquet
from sortyard.spark.session import Cluster
from sortyard.spark.windows import distinct_by_key, windows

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession

ROWS_PER_SHARD = 20_000
"""Long enough that a shard's tail is a few percent of its time, and short enough to queue tasks for autoscaling."""
FEWEST_ROWS_PER_SHARD, MOST_ROWS_PER_SHARD = 100, 100_000
QUEUED_PER_SLOT = 8
"""Past this many, shards grow instead, since each task costs Spark a fifth of a second."""


def column(name: str) -> "Column":
    """A column by its exact name, dots and backticks included."""
    from pyspark.sql import functions

    return functions.col("`" + name.replace("`", "``") + "`")


def count_shards(cluster: Cluster, distinct_rows: int) -> int:
    size = min(MOST_ROWS_PER_SHARD, max(ROWS_PER_SHARD, distinct_rows / (QUEUED_PER_SLOT * cluster.slots)))
    return max(1, min(cluster.slots, distinct_rows // FEWEST_ROWS_PER_SHARD), math.ceil(distinct_rows / size))


def buy_answers(
    rows: "DataFrame",
    inputs: Sequence[str],
    order: Order,
    cluster: Cluster,
    all_rows: int,
    distinct_rows: int,
    folder: Path,
) -> None:
    """Write one prediction per distinct key of `rows` to a new folder. This is the only action that spends."""
    from pyspark.sql.pandas.types import from_arrow_schema

    values = [column(name).alias(f"input_{at}") for at, name in enumerate(inputs)]
    keyed = rows.where(column(KEY).isNotNull()).select(KEY, *values)
    if cluster.one_process:
        spread = keyed.coalesce(1)  # Sail would hold every text in memory to drop duplicates.
    else:
        if all_rows > 2 * distinct_rows:  # Only then is it worth a shuffle to spare the tasks their duplicates.
            keyed = keyed.dropDuplicates([KEY])
        # By range, so that each task reads only its own part of the ledger.
        spread = keyed.repartitionByRange(count_shards(cluster, distinct_rows), KEY)
    schema = from_arrow_schema(order.schema.insert(0, pa.field(KEY, pa.binary())))
    write_parquet(spread.mapInArrow(partial(label_shard, order), schema), folder)


def join_answers(rows: "DataFrame", order: Order, folder: Path) -> "DataFrame":
    """`rows` with the columns of `order.schema`, from the folder that `buy_answers` wrote."""
    from pyspark.sql import functions
    from pyspark.sql.pandas.types import from_arrow_schema

    schema = from_arrow_schema(order.schema.insert(0, pa.field(KEY, pa.binary())))
    folder.mkdir(exist_ok=True)  # Sail writes no folder for an empty frame.
    answers = rows.sparkSession.read.schema(schema).parquet(str(folder))
    overrides = {
        ERROR: functions.when(column(KEY).isNull(), BLANK).otherwise(column(ERROR)),
        VERSION: functions.lit(program_version(order.program)),
        REUSED: functions.coalesce(column(REUSED), functions.lit(False)),
    }
    added = [overrides.get(name, column(name)).alias(name) for name in order.schema.names]
    # Sail holds a join's left side in memory.
    return answers.join(rows, KEY, "right").select(*(column(name) for name in rows.columns if name != KEY), *added)


def label_shard(order: Order, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """From a key and its inputs to the key and its prediction, once for each key."""
    for window in windows(distinct_by_key(iter(batches))):
        keys = window.column(0).cast(pa.binary())
        try:
            predictions = asyncio.run(label(order, keys, window.columns[1:]))
        except SortyardError as error:
            if not order.terms.lease:
                raise
            # Raising would make Spark retry the task, and kill the others with paid answers still in flight.
            order.terms.lease.revoke(error)
            return
        yield from predictions.add_column(0, KEY, keys).to_batches()


@dataclass(frozen=True)
class Site:
    """What a worker must share with the driver. Without the folder, its answers and its spending would be lost."""

    folder: Path
    host: str | None = None
    """The machine that serves an embedded model."""

    @classmethod
    def here(cls, folder: Path, endpoint: Endpoint) -> "Site":
        return cls(folder, socket.gethostname() if endpoint.model.embedded else None)

    def obstacle(self) -> str | None:
        """Called on a worker."""
        if not self.folder.is_dir():
            return f"the cluster's workers cannot see {self.folder}; set SORTYARD_HOME to a folder that all mount"
        if self.host not in (None, socket.gethostname()):
            return f"model.name: an `hf:` model answers only on {self.host}; give the cluster a served model"
        return None

    def require_reached(self) -> None:
        if obstacle := self.obstacle():
            raise JobError(obstacle)


def attach(spark: "SparkSession", site: Site, slots: int = 2) -> Cluster:
    """Learn what a running session is like, and refuse it if its workers are cut off from the site."""

    def look(_: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        from pyspark import TaskContext

        yield pa.record_batch({"obstacle": [site.obstacle() or ""], "threaded": [TaskContext.get() is None]})

    looks = spark.range(0, slots, 1, slots).mapInArrow(look, "obstacle string, threaded boolean").collect()
    if obstacle := max(row.obstacle for row in looks):
        raise JobError(obstacle)
    # One engine can keep an endpoint busy, so only a long input is split.
    return Cluster(spark, slots=1, one_process=looks[0].threaded)


def require_shared(cluster: Cluster, folder: Path) -> None:
    if cluster.remote:
        attach(cluster.spark, Site(folder), cluster.slots)
