"""Checks and normalizes an object that a person wrote, as the API server's decoder would.

msgspec checks the types. The copy is made by hand because a msgspec struct either drops or refuses
a field that it does not name. Here such a field must be kept, unless it is a typo for a named one.
"""

from functools import cache, lru_cache
from types import UnionType
from typing import Any, get_args, get_origin

from msgspec import Struct, structs

from berth_scheduler.emulation.schema import SCHEMAS, ObjectSchema, Quantities, Strings
from berth_scheduler.errors import FieldError, FieldPath
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.quantity import thousandths
from berth_scheduler.model.wire import Unreadable, convert
from berth_scheduler.text import closest


def decoded(obj: Object, kind: str | None = None) -> Object:
    """A copy of `obj` that is safe to edit: no nulls, and quantities as text.

    Raises `FieldError`. Lists of text, and fields that the schema does not name, are shared with
    `obj`.
    """
    schema = SCHEMAS.get(kind or obj["kind"], ObjectSchema)
    convert(obj, schema)
    return _copy(obj, schema, ())


def _copy(value: Object, schema: type[Struct], path: FieldPath) -> Object:
    fields = _fields(schema)
    copy = {}
    for key, item in value.items():
        if key not in fields and (meant := _meant(key, schema)):
            raise FieldError((*path, key), f"unknown field; did you mean {meant}?")
        if item is None:
            continue
        inner = fields.get(key)
        if inner is None:
            copy[key] = item
        elif inner is Strings:
            copy[key] = {name: text or "" for name, text in item.items()}
        elif inner is Quantities:
            copy[key] = _quantities(item, (*path, key))
        elif type(item) is dict:
            copy[key] = _copy(item, inner, (*path, key))
        else:
            copy[key] = [_copy(each, inner, (*path, key, i)) for i, each in enumerate(item)]
    return copy


def _quantities(written: Object, path: FieldPath) -> dict[str, str]:
    copy = {}
    for name, value in written.items():
        copy[name] = text = "0" if value is None else str(value).strip()
        try:
            thousandths(text)
        except Unreadable as error:
            raise FieldError((*path, name), str(error)) from None
    return copy


@cache
def _fields(schema: type[Struct]) -> dict[str, Any]:
    return {field.encode_name: _mapping_in(field.type) for field in structs.fields(schema)}


def _mapping_in(annotation: Any) -> Any:
    """The struct, `Strings` or `Quantities` that a field holds, alone or in a list; or None."""
    if get_origin(annotation) in (UnionType, list):
        return _mapping_in(get_args(annotation)[0])
    if get_origin(annotation) is dict:
        return Strings if annotation == Strings else Quantities
    return annotation if issubclass(annotation, Struct) else None


@lru_cache(maxsize=1024)
def _meant(key: str, schema: type[Struct]) -> str | None:
    """The cutoff is high, so that no real field of Kubernetes is taken for a typo."""
    return closest(key, _fields(schema), cutoff=0.9)
