"""Strict decoding of a configuration's values, with errors that name the field."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from berth_scheduler.manifests.manifest import FieldError, FieldPath

T = TypeVar("T")

_LOCATED = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$(.*)`)?", re.DOTALL)
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")


def convert(value: Any, shape: type[T], at: FieldPath = ()) -> T:
    """Raises `FieldError`. As in Kubernetes, a null field is an absent one."""
    try:
        return msgspec.convert(_without_nulls(value), shape)
    except msgspec.ValidationError as error:
        located = _LOCATED.fullmatch(str(error))
        assert located
        cause = located[1]
        steps = re.findall(r"\.(\w+)|\[(\d+)\]", located[2] or "")
        path = [name or int(index) for name, index in steps]
        expected = _type_at(shape, path)
        if isinstance(expected, inspect.LiteralType):
            cause = f"expected one of {', '.join(str(v) for v in expected.values if v != '')}"
        elif unknown := _UNKNOWN.fullmatch(cause):
            cause = "Unknown field" + suggestion(unknown[1], _fields(expected))
            path.append(unknown[1])
        raise FieldError((*at, *path), cause[:1].lower() + cause[1:]) from None


def suggestion(typed: str, known: Iterable[str]) -> str:
    names = {name.lower(): name for name in known}
    close = difflib.get_close_matches(typed[:100].lower(), names, n=1, cutoff=0.7)
    return f"; did you mean {names[close[0]]}?" if close else ""


def seconds(duration: str, at: FieldPath) -> float:
    """Read a duration as Go writes it."""
    if not duration or len(duration) > 100 or _DURATION_PART.sub("", duration):
        raise FieldError(at, "expected a duration such as 15s or 1m30s")
    return sum(float(count) * _UNITS[unit] for count, unit in _DURATION_PART.findall(duration))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


def _type_at(shape: Any, path: FieldPath) -> inspect.Type | None:
    info = _core(inspect.type_info(shape))
    for step in path:
        if isinstance(step, str):
            info = _core(_fields(info).get(step))
    return info


def _core(info: inspect.Type | None) -> inspect.Type | None:
    """The X of `list[X]` and of `X | None`."""
    match info:
        case inspect.CollectionType():
            return _core(info.item_type)
        case inspect.UnionType():
            return _core(next(each for each in info.types if each != inspect.NoneType()))
    return info


def _fields(info: inspect.Type | None) -> dict[str, inspect.Type]:
    fields = info.fields if isinstance(info, inspect.StructType) else ()
    return {field.encode_name: field.type for field in fields}
