"""Pinned pods that want a host port which a sibling, or another pod, holds."""

from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "host-port"


def check(context: CheckContext) -> Finding | None:
    subject, ports = context.subject, context.pod.spec.host_ports
    if not ports:
        return None
    if context.pinned and context.pinned.port_conflict:
        verdict = f"a host port is taken on the node; {wording.rejected(subject.kind)}"
    elif subject.replicas > 1:
        verdict = "replicas on one node collide on a host port; the kubelet will reject the second"
    else:
        return None
    wanted = {(port.port, port.protocol) for port in ports}

    def explain() -> str:
        neighbours = context.pinned.node.pods if context.pinned else ()
        holders = [
            f"{port.port}/{port.protocol} is held by {pod.key}"
            for pod in neighbours
            for port in pod.spec.host_ports
            if (port.port, port.protocol) in wanted
        ]
        return ", ".join(
            holders or (f"each wants {n}/{protocol}" for n, protocol in sorted(wanted))
        )

    fix = f"{wording.UNPIN} where the port is free, or use a Service in place of a host port."
    return Finding(verdict, subject.pin, fix, explain)
