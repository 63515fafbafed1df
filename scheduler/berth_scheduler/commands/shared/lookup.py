"""What a user may have meant by a pod's name that does not exist."""

import difflib
from collections.abc import Collection

from berth_scheduler.model.pod import Pod


def pod_hint(namespace: str, name: str, pods: Collection[Pod]) -> str:
    """The end of an error message, or nothing. It allows for a workload's name, or a typo."""
    meant = [pod for pod in pods if pod.name == name or pod.name.startswith(f"{name}-")]
    if not meant:
        beside = {pod.name: pod for pod in pods if pod.namespace == namespace}
        meant = [beside[close] for close in difflib.get_close_matches(name[:253], beside, n=1)]
    if not meant:
        return ""
    # Of a workload's pods, the Pending one is the one that people ask about.
    best = min(meant, key=lambda pod: (pod.namespace != namespace, bool(pod.node_name), pod.key))
    return f"; did you mean {best.key}?"
