"""The little that the writes need to know about a pod as the server has it."""

from datetime import UTC, datetime

import msgspec


class Condition(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str | None = None


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    uid: str = ""
    resource_version: str = "0"
    generation: int = 0


class _Spec(msgspec.Struct, rename="camel", gc=False):
    node_name: str = ""


class _Status(msgspec.Struct, rename="camel", gc=False):
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""


class StoredPod(msgspec.Struct, gc=False):
    metadata: _Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    def condition(self, kind: str) -> Condition:
        return next((c for c in self.status.conditions if c.type == kind), Condition(kind))


decode_pod = msgspec.json.Decoder(StoredPod).decode


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
