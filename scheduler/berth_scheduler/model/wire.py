"""What every decoder of API objects shares."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from berth_scheduler.errors import BerthError

T = TypeVar("T")

Labels = Mapping[str, str]
Source = bytes | msgspec.Raw | Mapping[str, Any]
"""An API object, as JSON or as the dict that JSON or YAML decodes to."""

ABSENT = msgspec.Raw(b"null")


class Unreadable(BerthError):
    """An object, or a part of one, that Berth does not understand."""


class Wire(msgspec.Struct, rename="camel", gc=False, omit_defaults=True):
    """A slice of an API object. Fields that it does not name are skipped."""


class StrictWire(Wire, forbid_unknown_fields=True):
    """A constraint. Skipping a field of a later Kubernetes could break what it asks for."""


class FrozenWire(msgspec.Struct, rename="camel", gc=False, omit_defaults=True, frozen=True):
    """A slice that is kept as it was decoded."""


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
    deletion_timestamp: str | None = None


def controller_of(owners: list[Owner] | None) -> Owner | None:
    for owner in owners or ():
        if owner.controller:
            return owner
    return None


def as_json(source: Source) -> bytes | msgspec.Raw:
    return source if isinstance(source, bytes | msgspec.Raw) else msgspec.json.encode(source)


def decode(data: bytes | msgspec.Raw, shape: type[T], where: str = "") -> T:
    """Decode JSON. `where` is the path of `data` in its object, for the error message."""
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.DecodeError as error:
        text = str(error)
        if where:
            text = text.replace("`$", f"`{where}") if "`$" in text else f"{text} - at `{where}`"
        raise Unreadable(text) from None


def decode_optional(data: msgspec.Raw, shape: type[T], where: str) -> T | None:
    return None if data == ABSENT else decode(data, shape, where)
