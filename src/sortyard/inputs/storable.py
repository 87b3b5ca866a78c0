"""Converts Arrow types to those that Parquet, Sail, Apache Spark and Delta all keep unchanged."""

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from sortyard.errors import InputError

_KEPT = (
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
    *(pa.string(), pa.binary(), pa.date32()),
)
_BY_ID = {kind.id: kind for kind in _KEPT} | {
    given.id: stored
    for given, stored in [
        (pa.null(), pa.string()),
        (pa.large_string(), pa.string()),
        (pa.string_view(), pa.string()),
        (pa.large_binary(), pa.binary()),
        (pa.binary_view(), pa.binary()),
        (pa.binary(1), pa.binary()),
        (pa.uint8(), pa.int16()),
        (pa.uint16(), pa.int32()),
        (pa.uint32(), pa.int64()),
        (pa.uint64(), pa.decimal128(20, 0)),
        (pa.float16(), pa.float32()),
        (pa.date64(), pa.date32()),
        (pa.timestamp("us"), pa.timestamp("us", "UTC")),
    ]
}


def normalise[Rows: (pa.Table, pa.RecordBatch)](rows: Rows) -> Rows:
    """Give a table or batch storable types, all nullable and without metadata, or raise InputError."""
    return conform(rows, pa.schema([storable_field(field) for field in rows.schema]))


def conform[Rows: (pa.Table, pa.RecordBatch)](rows: Rows, schema: pa.Schema) -> Rows:
    """Cast the columns, by position, to a storable schema."""
    columns = []
    for column, field in zip(rows.columns, schema, strict=True):
        try:
            columns.append(_cast(column, field.type))
        except pa.ArrowException as error:
            raise InputError(f"the column {field.name!r} cannot be stored as {field.type}: {error}") from None
    return type(rows).from_arrays(columns, schema=schema)


def storable_field(field: pa.Field) -> pa.Field:
    return pa.field(field.name, _storable(field.type, field.name))


def _storable(kind: pa.DataType, path: str) -> pa.DataType:
    if kind.id in _BY_ID:
        return _BY_ID[kind.id]
    if isinstance(kind, pa.BaseExtensionType):
        return _storable(kind.storage_type, path)
    if types.is_dictionary(kind):
        return _storable(kind.value_type, path)
    if types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_map(kind):
        return pa.map_(_storable(kind.key_type, path), _storable(kind.item_type, path))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        # Parquet's name for the item, so that the type reads back as it was written.
        return pa.list_(pa.field("element", _storable(kind.value_type, path)))
    # Spark and Delta ignore the case of field names.
    if types.is_struct(kind) and 0 < kind.num_fields == len({field.name.lower() for field in kind}):
        return pa.struct([(field.name, _storable(field.type, f"{path}.{field.name}")) for field in kind])
    raise InputError(f"the column {path!r} holds {kind}, which Delta cannot store; convert it to text or drop it")


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type.equals(kind, check_metadata=True):
        return column
    if types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
        # Arrow cannot decode a dictionary of views directly.
        column = column.cast(pa.dictionary(column.type.index_type, pa.string()))
    return pc.cast(column, options=pc.CastOptions(kind, allow_time_truncate=True))
