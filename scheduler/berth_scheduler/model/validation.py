"""Turns the text of a msgspec error into a `FieldError`: msgspec gives the path in no other way."""

import re
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import inspect

from berth_scheduler.errors import FieldError, FieldPath
from berth_scheduler.text import did_you_mean

_LOCATED = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$(.*)`)?", re.DOTALL)
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_WRONG_TYPE = re.compile(r"Expected `([\w |]+)`, got `(\w+)`")
_WRONG_CHOICE = "Invalid enum value "
# msgspec writes this in place of a map's key.
_ANY_KEY = "[...]"
_NOUNS = {
    "str": "text",
    "int": "a whole number",
    "float": "a fraction",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}
_PYTHON_NAMES = {"array": "list", "object": "dict", "null": "NoneType"}

# Inspecting a type takes milliseconds, and thousands of pods may share one fault.
_type_info = lru_cache(maxsize=64)(inspect.type_info)


def field_error(
    error: msgspec.DecodeError, schema: Any, at: FieldPath = (), value: Any = None
) -> FieldError:
    """The error to show for a failure to decode the field `at` as the type `schema`.

    With `value`, which is what `msgspec.convert` was given, a wrong entry of a map is named too.
    """
    located = _LOCATED.fullmatch(str(error))
    assert located
    cause = located[1]
    outer, in_map, inner = (located[2] or "").partition(_ANY_KEY)
    path = [name or int(index) for name, index in _STEP.findall(outer)]
    expected = None if in_map else _type_at(schema, path)
    if isinstance(expected, inspect.LiteralType):
        choices = ", ".join(str(choice) for choice in expected.values if choice != "")
        found = cause.removeprefix(_WRONG_CHOICE)
        cause = f"expected one of {choices}" + (f"; found {found[:70]}" if found != cause else "")
    elif unknown := _UNKNOWN_FIELD.fullmatch(cause):
        cause = "unknown field" + did_you_mean(unknown[1], _fields(expected), cutoff=0.7)
        path.append(unknown[1])
    elif wrong := _WRONG_TYPE.fullmatch(cause):
        cause = _wrong_type(wrong[1].removesuffix(" | null").split(" | "), wrong[2])
        if in_map and not inner and value is not None:
            path += _first_key_of_type(value, path, wrong[2])
    elif cause[1:2].islower():
        cause = cause[0].lower() + cause[1:]
    return FieldError((*at, *path), cause)


def _wrong_type(wanted: list[str], found: str) -> str:
    nouns = ("a number" if name == "float" else _NOUNS.get(name, name) for name in wanted)
    hint = "; put it in quotes" if wanted == ["str"] and found in ("int", "float", "bool") else ""
    return f"expected {' or '.join(nouns)}, found {_NOUNS.get(found, found)}{hint}"


def _first_key_of_type(value: Any, path: FieldPath, found: str) -> list[str]:
    for step in path:
        value = value[step]
    name = _PYTHON_NAMES.get(found, found)
    return [key for key, item in value.items() if type(item).__name__ == name][:1]


def _type_at(schema: Any, path: FieldPath) -> inspect.Type | None:
    info = _unwrapped(_type_info(schema))
    for step in path:
        if isinstance(step, str):
            info = _unwrapped(_fields(info).get(step))
    return info


def _unwrapped(info: inspect.Type | None) -> inspect.Type | None:
    """The X of `list[X]` and of `X | None`."""
    match info:
        case inspect.CollectionType():
            return _unwrapped(info.item_type)
        case inspect.UnionType():
            return _unwrapped(next(each for each in info.types if each != inspect.NoneType()))
    return info


def _fields(info: inspect.Type | None) -> dict[str, inspect.Type]:
    fields = info.fields if isinstance(info, inspect.StructType) else ()
    return {field.encode_name: field.type for field in fields}
