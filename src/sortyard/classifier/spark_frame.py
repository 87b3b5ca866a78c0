"""Labels a Spark frame at once, and returns one that only reads: no later action can reach the model."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import BinaryType, NullType, StructType

from sortyard.classifier.call import Call, purchasing
from sortyard.engine.endpoint import Endpoint
from sortyard.errors import InputError
from sortyard.labelling.columns import KEY, REUSED, prediction_schema
from sortyard.labelling.keys import row_keys
from sortyard.program import Program
from sortyard.spark.parquet import write_parquet
from sortyard.spark.shards import Site, attach, buy_answers, join_answers
from sortyard.steps.audit import audit_staged


def classify_spark(
    frame: DataFrame, places: Sequence[int], call: Call, program: Program, endpoint: Endpoint, progress: bool
) -> DataFrame:
    try:
        if frame.isStreaming:
            raise InputError("a streaming frame has no end to wait for; use `.udf()` on it, or `sortyard stream`")
        cluster = attach(frame.sparkSession, Site.here(call.folder, endpoint))
        rows = _snapshot(frame, places, call)
        inputs, answers = [rows.columns[place] for place in places], call.folder / "answers"
        filled, distinct = rows.select(functions.count(KEY), functions.count_distinct(KEY)).collect()[0]
        with purchasing(call, program, endpoint, distinct, progress) as buyer:
            order = buyer.watch(lambda: audit_staged(call.job, buyer.order, call.staged, inputs)).order
            if distinct:
                buyer.watch(lambda: buy_answers(rows, inputs, order, cluster, filled, distinct, answers))
    except BaseException:
        call.discard()
        raise
    labelled = join_answers(rows, order, answers).drop(REUSED)
    for name, field in zip(rows.columns, frame.schema, strict=False):
        if isinstance(field.dataType, NullType):
            labelled = labelled.withColumn(name, functions.lit(None))
    return labelled.toDF(*frame.columns, *prediction_schema(program.outputs).names)


def _snapshot(frame: DataFrame, places: Sequence[int], call: Call) -> DataFrame:
    """The rows with their keys, evaluated once: a sample, a limit or a live table would differ at the next action.

    Columns are named by position, since Parquet and `mapInArrow` cannot take every name that a frame can.
    """
    numbered = frame.toDF(*(f"column_{place}" for place in range(len(frame.columns))))
    storable = numbered.select(
        *(functions.col(one.name).cast("string") if one.dataType == NullType() else one.name for one in numbered.schema)
    )
    schema = StructType(list(storable.schema)).add(KEY, BinaryType())
    write_parquet(storable.mapInArrow(partial(_add_keys, places), schema), call.staged)
    call.staged.mkdir(exist_ok=True)  # Sail writes no folder for an empty frame.
    return frame.sparkSession.read.schema(schema).parquet(str(call.staged))


def _add_keys(places: Sequence[int], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch.append_column(KEY, row_keys([batch.column(place) for place in places]))
