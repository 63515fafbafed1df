"""How a pod got to its node."""

from typing import Any, Literal

from berth_scheduler.model.pod import Pod


def placed_by(raw: dict[str, Any], pod: Pod) -> Literal["scheduler", "nodeName", "static"]:
    if pod.template.mirror:
        return "static"
    # A Binding leaves nodeName without a field manager. The PodScheduled condition is a weaker
    # sign, for objects without managed fields, since a kubelet sets it too.
    if managed := raw["metadata"].get("managedFields"):
        pinned = any("f:nodeName" in each.get("fieldsV1", {}).get("f:spec", {}) for each in managed)
    else:
        conditions = raw.get("status", {}).get("conditions", ())
        pinned = not any(condition["type"] == "PodScheduled" for condition in conditions)
    return "nodeName" if pinned else "scheduler"
