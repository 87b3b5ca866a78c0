"""Reads JSON Lines in two passes: one to learn each key's type in the whole file, and one to convert.

Arrow's own reader types a file by its first block and turns date-like strings into timestamps.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from sortyard.errors import InputError
from sortyard.inputs import limits
from sortyard.inputs.columns import check_width
from sortyard.inputs.part import Chunk, Part
from sortyard.inputs.text import TextFile, too_long

Loader = Callable[[str], Any]

_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_CELLS_PER_BLOCK = 1_000_000


class _Shape:
    """The types seen so far at one position of the objects."""

    def __init__(self, depth: int = 0) -> None:
        self.depth = depth
        self.kinds: set[type] = set()
        self.largest_integer = 0
        self.largest_float = 0.0
        self.children: dict[str, _Shape] = {}
        self.irregular = depth > limits.NESTING

    def see(self, values: list[Any]) -> None:
        kinds = set(map(type, values)) - {type(None)}
        self.kinds |= kinds
        if int in kinds:
            self.largest_integer = max(self.largest_integer, *(abs(value) for value in values if type(value) is int))
        if float in kinds:
            self.largest_float = max(self.largest_float, *(abs(value) for value in values if type(value) is float))
        if self.irregular or self.kinds not in ({list}, {dict}):
            return
        present = [value for value in values if value is not None]
        if self.kinds == {list}:
            self._child("").see(list(chain.from_iterable(present)))
            return
        keys = dict.fromkeys(chain.from_iterable(present))
        # Objects whose keys are data would make a struct with no end of fields.
        self.irregular = len(keys.keys() | self.children.keys()) > limits.COLUMNS
        for key in () if self.irregular else keys:
            self._child(key).see([value.get(key) for value in present])

    def may_be_rounded(self) -> bool:
        """orjson reads an integer past 64 bits as a float."""
        return self.largest_float >= 2**63 or any(child.may_be_rounded() for child in self.children.values())

    def _child(self, key: str) -> "_Shape":
        return self.children.setdefault(key, _Shape(self.depth + 1))

    def arrow_type(self) -> pa.DataType | None:
        """None where no type holds every value exactly."""
        if not self.kinds:
            return pa.null()
        if self.kinds == {int, float}:
            return pa.float64() if self.largest_integer <= 2**53 else None
        if self.irregular or len(self.kinds) > 1 or self.largest_integer >= 2**63:
            return None
        (kind,) = self.kinds
        if kind in _SCALARS:
            return _SCALARS[kind]
        fields = {key: child.arrow_type() for key, child in self.children.items()}
        if not 0 < len(fields) == len({key.lower() for key in fields}) or any(f is None for f in fields.values()):
            return None
        return pa.list_(fields[""]) if kind is list else pa.struct(fields)


def open_json_lines(file: TextFile) -> Part:
    load: Loader = orjson.loads
    shape = _survey(file, load)
    if shape.may_be_rounded():
        load = _load_exactly
        shape = _survey(file, load)
    if not shape.children:
        raise InputError(f"{file.name}: the file is empty")
    kinds = {key: child.arrow_type() for key, child in shape.children.items()}
    schema = pa.schema([(key, pa.string() if kind is None else kind) for key, kind in kinds.items()])
    as_text = {key for key, kind in kinds.items() if kind is None}
    return Part(file.name, schema, partial(_chunks, file, load, schema, as_text))


def _survey(file: TextFile, load: Loader) -> _Shape:
    shape = _Shape()
    for objects, _ in _blocks(file, load):
        shape.see(objects)
        check_width(limits.COLUMNS + 1 if shape.irregular else len(shape.children), file.name)
    return shape


def _chunks(file: TextFile, load: Loader, schema: pa.Schema, as_text: set[str]) -> Iterator[Chunk]:
    step = _CELLS_PER_BLOCK // len(schema)
    for objects, numbers in _blocks(file, load):
        for key in as_text:
            for item in objects:
                if not isinstance(value := item.get(key), str | None):
                    item[key] = json.dumps(value, ensure_ascii=False)
        for start in range(0, len(objects), step):
            rows = pa.RecordBatch.from_struct_array(pa.array(objects[start : start + step], pa.struct(schema)))
            yield Chunk(rows, np.array(numbers[start : start + step]), f"{file.name}, line")


def _blocks(file: TextFile, load: Loader) -> Iterator[tuple[list[dict[str, Any]], list[int]]]:
    objects, numbers, size = [], [], 0
    with file.open() as stream:
        for number, line in enumerate(iter(partial(stream.readline, limits.ROW_BYTES), ""), 1):
            if len(line) == limits.ROW_BYTES:
                raise too_long(file.name, number)
            try:
                item = load(line)
            except (ValueError, RecursionError):
                if line.isspace():
                    continue
                item = _load_or_refuse(line, f"{file.name}, line {number}")
            if type(item) is not dict:
                raise InputError(f"{file.name}, line {number}: not a JSON object; JSON Lines has one object per line")
            objects.append(item)
            numbers.append(number)
            size += len(line)
            if size >= limits.BLOCK_BYTES:
                yield objects, numbers
                objects, numbers, size = [], [], 0
    if objects:
        yield objects, numbers


def _load_exactly(line: str) -> Any:
    """Slower than orjson, but it keeps long integers, and takes the NaN that Python writes for null."""
    item = json.loads(line, parse_constant=lambda _: None)
    # Half of a surrogate pair is valid JSON but not valid text.
    json.dumps(item, ensure_ascii=False).encode()
    return item


def _load_or_refuse(line: str, place: str) -> Any:
    try:
        return _load_exactly(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg}, character {error.pos + 1}"
    except UnicodeError:
        problem = "a character is cut in half"
    except (ValueError, RecursionError):
        problem = "a value is too long or too deep"
    raise InputError(f"{place}: not valid JSON ({problem}); JSON Lines has one object per line")
