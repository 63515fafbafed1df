"""An eviction or a binding that a user asked for: one request, with the answer passed on."""

import msgspec

from berth_scheduler.kube.client import Client, Response
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.writes.binds import binding
from berth_scheduler.kube.writes.writer import PodName


async def evict(client: Client, pod: PodName) -> Response:
    """Through the Eviction API, so that budgets hold. The uid spares a new pod of the same name."""
    body = msgspec.json.encode(
        {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
    )
    # An eviction that fails its precondition still spends the budget. A dry run spends nothing.
    path = PODS.path(pod.namespace, pod.name, "eviction")
    rehearsal = await client.send("POST", path, body, params={"dryRun": "All"})
    return await client.send("POST", path, body) if rehearsal.ok else rehearsal


async def bind(client: Client, pod: PodName, node_name: str) -> None:
    await client.call(
        "POST", PODS.path(pod.namespace, pod.name, "binding"), binding(pod, node_name)
    )
