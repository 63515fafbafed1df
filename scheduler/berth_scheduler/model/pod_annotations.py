"""The few annotations that are read of every pod. The rest, which can be large, are skipped."""

from typing import TYPE_CHECKING, TypedDict

from berth_scheduler.model.conventions import GANG_ANNOTATIONS
from berth_scheduler.model.wire import Labels

MIRROR = "kubernetes.io/config.mirror"
# Each annotation, with the one value at which it does not hold the pod.
_DO_NOT_EVICT = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
    "karpenter.sh/do-not-disrupt": "false",
    "karpenter.sh/do-not-evict": "false",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": None,
}

if TYPE_CHECKING:  # A type checker takes only literal keys.
    KnownAnnotations = dict[str, str]
else:
    _KEYS = MIRROR, *_DO_NOT_EVICT, *GANG_ANNOTATIONS
    KnownAnnotations = TypedDict("KnownAnnotations", dict.fromkeys(_KEYS, str), total=False)


def eviction_objection(annotations: Labels) -> str:
    """The annotation, as `key=value`, that asks for the pod not to be evicted, if it has one."""
    for key, harmless in _DO_NOT_EVICT.items():
        if annotations.get(key, harmless) != harmless:
            return f"{key}={annotations[key]}"
    return ""
