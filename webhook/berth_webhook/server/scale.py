"""The body of a request to the `scale` subresource."""

from typing import Any

import msgspec
from msgspec import Struct

from berth_scheduler.errors import BerthError
from berth_scheduler.model.wire import Metadata


class _ScaleSpec(Struct):
    replicas: int = 0


class Scale(Struct):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _ScaleSpec = msgspec.field(default_factory=_ScaleSpec)

    @classmethod
    def of(cls, body: dict[str, Any]) -> "Scale":
        try:
            return msgspec.convert(body, cls)
        except msgspec.ValidationError as error:
            raise BerthError(f"not a Scale: {error}") from error
