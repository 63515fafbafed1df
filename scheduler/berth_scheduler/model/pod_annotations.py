"""The few annotations that are read of every pod. The rest, which can be large, are skipped."""

from msgspec import field
from msgspec.structs import fields

from berth_scheduler.model.wire import Wire


class AnnotationsWire(Wire):
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    safe_to_evict: str = field(
        default="true", name="cluster-autoscaler.kubernetes.io/safe-to-evict"
    )
    do_not_disrupt: str = field(default="false", name="karpenter.sh/do-not-disrupt")
    do_not_evict: str = field(default="false", name="karpenter.sh/do-not-evict")
    prefer_no_eviction: str | None = field(
        default=None, name="descheduler.alpha.kubernetes.io/prefer-no-eviction"
    )

    def eviction_objection(self) -> str:
        """The annotation, as `key=value`, that asks for the pod not to be evicted, if any."""
        for mark in _DO_NOT_EVICT:
            if (value := getattr(self, mark.name)) != mark.default:
                return f"{mark.encode_name}={value}"
        return ""


# Each of these holds the pod at every value but its default.
_DO_NOT_EVICT = [
    each
    for each in fields(AnnotationsWire)
    if each.name in ("safe_to_evict", "do_not_disrupt", "do_not_evict", "prefer_no_eviction")
]
