"""Reads the values of a configuration, with errors that name the field."""

import re
from typing import Any, TypeVar

from berth_scheduler.errors import FieldError, FieldPath
from berth_scheduler.model.wire import convert

T = TypeVar("T")

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")


def read_fields(value: Any, schema: type[T], at: FieldPath = ()) -> T:
    """Raises `FieldError`. As in Kubernetes, a null field is an absent one."""
    return convert(_without_nulls(value), schema, at)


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
