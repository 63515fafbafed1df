"""A pin to a node that is not there."""

from functools import partial

from berth_scheduler.state.nodes import Nodes
from berth_scheduler.text import did_you_mean
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "node-missing"


def check(context: CheckContext) -> Finding | None:
    subject = context.subject
    if context.live is None or context.live.cluster.node(subject.node_name):
        return None
    pods = "it" if subject.kind == "Pod" else "its pods"
    return Finding(
        f"the node in nodeName does not exist, so {pods} will never start",
        subject.pin,
        "Correct the name, or remove nodeName: names change when nodes are replaced.",
        partial(_nearest, subject.node_name, context.live.cluster.nodes),
    )


def _nearest(name: str, nodes: Nodes) -> str:
    return f"no node is named {name}{did_you_mean(name, (node.name for node in nodes))}"
