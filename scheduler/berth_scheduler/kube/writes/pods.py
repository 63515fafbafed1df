"""The little that the writes need to know about a pod as the server has it."""

from datetime import UTC, datetime

import msgspec

from berth_scheduler.model.pod import Condition


class _StoredMetadata(msgspec.Struct, rename="camel", gc=False):
    """Not the model's `Metadata`: thousands of these are kept, and annotations can be 256 KiB."""

    uid: str = ""
    resource_version: str = "0"
    generation: int = 0


class _StoredSpec(msgspec.Struct, rename="camel", gc=False):
    node_name: str = ""


class _StoredStatus(msgspec.Struct, rename="camel", gc=False):
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""


class StoredPod(msgspec.Struct, gc=False):
    metadata: _StoredMetadata
    spec: _StoredSpec = msgspec.field(default_factory=_StoredSpec)
    status: _StoredStatus = msgspec.field(default_factory=_StoredStatus)

    def condition(self, kind: str) -> Condition:
        return next((c for c in self.status.conditions if c.type == kind), Condition(kind))


decode_pod = msgspec.json.Decoder(StoredPod).decode


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
