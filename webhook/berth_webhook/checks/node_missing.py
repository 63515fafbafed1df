"""A pin to a node that is not there."""

import difflib
from functools import partial

from berth_scheduler.state.nodes import Nodes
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
    close = difflib.get_close_matches(name[:253].lower(), [node.name for node in nodes], n=1)
    return f"no node is named {name}" + (f"; did you mean {close[0]}?" if close else "")
