"""Describes all of a live object that could change what it does: its data, its code, and what that code refers to.

The user's own code is followed from function to function, across files. A library is only named, so that upgrading
one buys no answer again. Nor does upgrading Python: what its releases spell differently is given one spelling.
"""

import ast
import dataclasses
import dis
import functools
import hashlib
import importlib
import importlib.util
import inspect
import linecache
import logging
import pickle
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

_BOOKKEEPING = {"history", "callbacks", "traces", "train", "stage", "lm", "_compiled"}
"""What DSPy keeps on a module that never reaches a prompt."""
_UNION = type("UnionType", (), {"__module__": "types"})
"""Stands for both `X | Y` and `Union[X, Y]`, which Python 3.14 merges and renames."""


class Fingerprint:
    def __init__(self, root: object) -> None:
        package = type(root).__module__.partition(".")[0]
        self._package = None if package == "dspy" else package
        self._seen: dict[int, object] = {}
        self._compiled: dict[str, set[CodeType]] = {}
        self.own_modules: set[str] = set()
        """Names of the user's modules that were met."""
        self.digest = hashlib.sha256(repr(self._describe(root)).encode(errors="replace")).hexdigest()

    def _describe(self, value: Any) -> Any:
        match value:
            case Enum():
                return self._describe(type(value)), value.name
            case None | str() | bytes() | int() | float():
                return repr(value)
            case PurePath():
                return value.parts
            case list() | tuple():
                return [self._describe(item) for item in value]
            case set() | frozenset():
                return sorted(repr(self._describe(item)) for item in value)
            case FieldInfo():
                parts = (value.annotation, value.description, value.default, value.metadata, value.json_schema_extra)
                return self._describe(parts)
            case logging.Logger() | ModuleType():
                return type(value).__name__
        if origin := get_origin(value):
            return self._describe((_UNION if origin in (Union, UnionType) else origin, *get_args(value)))
        if id(value) in self._seen:
            return getattr(value, "__name__", "again") if isinstance(value, type | FunctionType) else "again"
        self._seen[id(value)] = value
        match value:
            case dict():
                return self._describe(list(value.items()))
            case type():
                return self._class(value)
            case FunctionType():
                return self._function(value)
            case MethodType():
                return self._describe((value.__func__, value.__self__))
            case functools.partial():
                return self._describe((value.func, value.args, value.keywords))
            case property():
                return self._describe(value.fget)
            case functools.cached_property():
                return self._describe(value.func)
        return self._instance(value)

    def _instance(self, value: Any) -> Any:
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):
            return self._describe(getattr(value, "__wrapped__", wrapped))
        kind = type(value)
        of_dspy = any(base.__module__.startswith("dspy.") for base in kind.__mro__)
        if hasattr(value, "__dict__") and (of_dspy or isinstance(value, BaseModel) or self._own(kind.__module__)):
            skipped = _BOOKKEEPING if hasattr(kind, "named_predictors") else ()
            fields = sorted((name, item) for name, item in vars(value).items() if name not in skipped)
            return self._describe((kind, fields))
        try:
            state = hashlib.sha256(pickle.dumps(value, 5)).hexdigest()
        except Exception:  # A lock or a connection: only its kind can be told.
            state = kind.__qualname__
        # A pickle names its class, but holds none of its code.
        return (self._describe(kind), state) if hasattr(kind, "__slots__") and self._own(kind.__module__) else state

    def _class(self, kind: type) -> Any:
        described: list[Any] = [kind.__name__]
        if issubclass(kind, BaseModel):  # Signatures too, which DSPy makes at run time under its own name.
            described += [_docstring(kind), list(kind.model_fields.items())]
        if self._own(kind.__module__):
            members = sorted(vars(kind).items())
            described += [kind.__bases__, [(name, item) for name, item in members if _is_written(name, item)]]
            if dataclasses.is_dataclass(kind):
                fields = dataclasses.fields(kind)
                described += [(field.name, field.default_factory) for field in fields]
                if hasattr(kind, "__slots__"):  # Then the defaults are not among its members.
                    described += [field.default for field in fields]
        return self._describe([item.value for item in kind] if issubclass(kind, Enum) else described)

    def _function(self, function: FunctionType) -> Any:
        if not self._own(function.__globals__.get("__name__", "__main__")):
            return function.__name__, self._describe(getattr(function, "__wrapped__", None))
        codes = list(_nested(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        used += self._imported(codes, function.__globals__.get("__package__"))
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                used.append(cell.cell_contents)
        for value in used:  # Grows, so that `package.rules.KEYWORDS` is reached.
            if isinstance(value, ModuleType) and self._own(value.__name__):
                found = [vars(value)[name] for name in names if name in vars(value)]
                used += [item for item in found if not any(item is known for known in used)]
        return self._code(function), self._describe((function.__defaults__, function.__kwdefaults__, used))

    def _imported(self, codes: list[CodeType], package: str | None) -> Iterator[ModuleType]:
        """The user's modules that a function imports only once it runs."""
        for code in codes:
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
                if step.opname == "IMPORT_NAME":
                    with suppress(ImportError, ValueError):
                        name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                        if self._own(name.partition(".")[0]):
                            importlib.__import__(name, fromlist=members.argval or ())
                            yield sys.modules[name]

    def _code(self, function: FunctionType) -> Any:
        """The source, which reads the same under every Python; but the bytecode once the file no longer matches it."""
        code = function.__code__
        with suppress(OSError, SyntaxError, TypeError, ValueError):
            if code.co_filename not in self._compiled:
                linecache.checkcache(code.co_filename)
                text = "".join(linecache.getlines(code.co_filename))
                self._compiled[code.co_filename] = set(_nested(compile(text, "", "exec", dont_inherit=True)))
            if code in self._compiled[code.co_filename]:
                return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
        return [
            (part.co_code, part.co_names, self._describe([c for c in part.co_consts if not isinstance(c, CodeType)]))
            for part in _nested(code)
        ]

    def _own(self, name: str) -> bool:
        package = name.partition(".")[0]
        if package != "__main__" and package != self._package:
            if package == "sortyard" or package in sys.stdlib_module_names:
                return False
            try:
                spec = importlib.util.find_spec(package)
            except ValueError:
                spec = None
            place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
            if place and _is_installed(Path(place)):
                return False
        self.own_modules.add(name)
        return True


def _is_installed(path: Path) -> bool:
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _docstring(kind: type) -> str | None:
    """What may reach a prompt of it, without the indent that Python drops from 3.13 on."""
    if kind.__module__.startswith(("pydantic.", "dspy.adapters.")):
        return None
    return kind.__doc__ and inspect.cleandoc(kind.__doc__)


def _is_written(name: str, member: object) -> bool:
    """Whether a class's member comes from its body, and not from Python or pydantic."""
    if not name.startswith(("__", "_abc_")) and name != "model_config":
        return True
    if not isinstance(member, FunctionType) or name.startswith(("__annotate", "__replace__")):
        return False
    code = getattr(inspect.unwrap(member), "__code__", member.__code__)
    return not code.co_qualname.startswith("__create_fn__")  # Where `dataclass` writes its methods.


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
