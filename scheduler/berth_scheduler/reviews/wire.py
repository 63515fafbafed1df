"""AdmissionReview v1, as far as Berth reads and writes it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from berth_scheduler.errors import BerthError


class ReviewedResource(Struct):
    resource: str = ""


class User(Struct):
    username: str = ""


class ReviewRequest(Struct, rename="camel"):
    uid: Annotated[str, Meta(min_length=1)]
    resource: ReviewedResource = msgspec.field(default_factory=ReviewedResource)
    sub_resource: str = ""
    operation: str = "CREATE"
    namespace: str = ""
    dry_run: bool = False
    user_info: User = msgspec.field(default_factory=User)
    object: dict[str, Any] | None = None
    old_object: dict[str, Any] | None = None


class _Review(Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: ReviewRequest


_decoder = msgspec.json.Decoder(_Review)


def decode(body: bytes) -> ReviewRequest:
    try:
        return _decoder.decode(body).request
    except (ValueError, RecursionError) as error:
        raise BerthError(f"not an AdmissionReview v1: {error}") from error


def encode(
    uid: str,
    warnings: Sequence[str] = (),
    refusal: str | None = None,
    patch: Sequence[dict[str, Any]] = (),
) -> bytes:
    response: dict[str, Any] = {"uid": uid, "allowed": refusal is None}
    if warnings:
        response["warnings"] = warnings
    if patch:
        # msgspec writes bytes as base64, which is what this field holds.
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(patch)}
    if refusal is not None:
        response["status"] = {"code": 403, "reason": "Forbidden", "message": refusal}
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )
