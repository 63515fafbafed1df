"""The codes of the built-in plugins' rejections. Reasons are for people; programs read these."""

from enum import StrEnum


class Code(StrEnum):
    REFUSED = "refused"
    """A plugin raised `Unschedulable`, which rules out every node."""
    PLUGIN = "plugin"
    """A function filter that gives no reason of its own."""
    UNREADABLE_NODE = "unreadable-node"
    UNREADABLE_POD = "unreadable-pod"
    GANG_DOMAIN = "gang-domain"
    CORDONED = "cordoned"
    TAINT = "taint"
    NODE_NOT_NAMED = "node-not-named"
    ADDED_NODE_AFFINITY = "added-node-affinity"
    NODE_AFFINITY = "node-affinity"
    HOST_PORT = "host-port"
    TOO_MANY_PODS = "too-many-pods"
    INSUFFICIENT_RESOURCE = "insufficient-resource"
    RESERVED = "reserved"
    DISK_CONFLICT = "disk-conflict"
    CLAIM_IN_USE = "claim-in-use"
    VOLUME_LIMIT = "volume-limit"
    VOLUME_NODE_AFFINITY = "volume-node-affinity"
    VOLUME_MISSING = "volume-missing"
    NO_VOLUME = "no-volume"
    STORAGE_CAPACITY = "storage-capacity"
    VOLUME_ZONE = "volume-zone"
    SPREAD_LABEL = "spread-label"
    SPREAD_SKEW = "spread-skew"
    POD_AFFINITY = "pod-affinity"
    POD_ANTI_AFFINITY = "pod-anti-affinity"
    EXISTING_ANTI_AFFINITY = "existing-anti-affinity"


SHORTAGES = frozenset((Code.TOO_MANY_PODS, Code.INSUFFICIENT_RESOURCE))
