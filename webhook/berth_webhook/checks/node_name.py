"""A template that names its node."""

from functools import partial

import msgspec

from berth_scheduler.model.constraints import HOSTNAME
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "node-name"

_FIX = """\
Replace nodeName with a label that selects a group of nodes:
  nodeSelector:
    example.com/pool: POOL
If only this node will do, match its name, which can differ from its hostname label:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchFields:
              - {key: metadata.name, operator: In, values: [%s]}"""


def check(context: CheckContext) -> Finding | None:
    subject = context.subject
    # A bare pinned pod is how a node is debugged. The other checks speak if it will not run.
    if subject.deliberate or subject.kind == "Pod":
        return None
    risk = (
        " (single point of failure); use nodeSelector"
        if subject.replicas > 1
        else "; use nodeSelector or node affinity"
    )
    return Finding(
        f"{'.'.join(subject.pin)} bypasses the scheduler{risk}",
        subject.pin,
        _FIX % msgspec.json.encode(subject.node_name).decode(),
        partial(_groups, context),
    )


def _groups(context: CheckContext) -> str:
    """The node's labels that select it and others, but not all, the narrowest first."""
    node = context.live.cluster.node(context.subject.node_name) if context.live else None
    if context.live is None or node is None:
        return ""
    nodes = context.live.cluster.nodes
    sizes = sorted(
        (int(nodes.has_label(key, value).sum()), f"{key}={value}")
        for key, value in node.labels.items()
        if key != HOSTNAME
    )
    groups = [f"{label} ({size} nodes)" for size, label in sizes if 1 < size < len(nodes)]
    return f"{node.name} shares these labels: {', '.join(groups[:3])}" if groups else ""
