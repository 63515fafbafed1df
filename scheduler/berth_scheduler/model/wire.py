"""What every decoder of API objects shares."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from berth_scheduler.errors import BerthError, FieldPath
from berth_scheduler.model.validation import field_error

T = TypeVar("T")

Labels = Mapping[str, str]
Source = bytes | msgspec.Raw | Mapping[str, Any]
"""An API object, as JSON or as the dict that JSON or YAML decodes to."""

ABSENT = msgspec.Raw(b"null")


class Unreadable(BerthError):
    """An object, or a part of one, that Berth does not understand."""


class Wire(msgspec.Struct, rename="camel", gc=False, omit_defaults=True):
    """The fields of an API object that Berth reads. The decoder skips all others."""


class StrictWire(Wire, forbid_unknown_fields=True):
    """Refuses unknown fields. For constraints, and for the configuration.

    If Berth skipped a field that a later Kubernetes added to a constraint, it could place a pod
    where the constraint forbids.
    """


class FrozenWire(msgspec.Struct, rename="camel", gc=False, omit_defaults=True, frozen=True):
    """Like `Wire`, but immutable and hashable, so that the state can keep it with no copy."""


class Owner(FrozenWire, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    api_version: str = ""
    controller: bool | None = None


class Metadata(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[Owner] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


def controller_of(owners: list[Owner] | None) -> Owner | None:
    for owner in owners or ():
        if owner.controller:
            return owner
    return None


def as_json(source: Source) -> bytes | msgspec.Raw:
    return source if isinstance(source, bytes | msgspec.Raw) else msgspec.json.encode(source)


def decode(data: bytes | msgspec.Raw, schema: type[T], where: str = "") -> T:
    """Decode JSON. `where` is the dotted path of `data` in its object, for the error message."""
    try:
        return msgspec.json.decode(data, type=schema)
    except msgspec.DecodeError as error:
        raise Unreadable(str(field_error(error, schema, [where] if where else ()))) from None


def decode_optional(data: msgspec.Raw, schema: type[T], where: str) -> T | None:
    return None if data == ABSENT else decode(data, schema, where)


def convert(value: Any, schema: type[T], at: FieldPath = ()) -> T:
    """Like `decode`, for the field `at` of an object that is already parsed.

    Raises `FieldError`.
    """
    try:
        return msgspec.convert(value, schema)
    except msgspec.ValidationError as error:
        raise field_error(error, schema, at, value) from None
