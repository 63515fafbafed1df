"""AdmissionReview v1, as far as the webhook reads and writes it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from berth_scheduler.errors import BerthError
from berth_scheduler.model.wire import Metadata


class ReviewedResource(Struct):
    resource: str = ""


class User(Struct):
    username: str = ""


class Request(Struct, rename="camel"):
    uid: Annotated[str, Meta(min_length=1)]
    resource: ReviewedResource = msgspec.field(default_factory=ReviewedResource)
    sub_resource: str = ""
    operation: str = "CREATE"
    namespace: str = ""
    user_info: User = msgspec.field(default_factory=User)
    object: dict[str, Any] | None = None
    old_object: dict[str, Any] | None = None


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


class _Review(Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request


_decoder = msgspec.json.Decoder(_Review)


def decode(body: bytes) -> Request:
    try:
        return _decoder.decode(body).request
    except (ValueError, RecursionError) as error:
        raise BerthError(f"not an AdmissionReview v1: {error}") from error


def encode(uid: str, warnings: Sequence[str], refusal: str | None) -> bytes:
    response: dict[str, Any] = {"uid": uid, "allowed": refusal is None}
    if warnings:
        response["warnings"] = warnings
    if refusal is not None:
        response["status"] = {"code": 403, "reason": "Forbidden", "message": refusal}
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )
