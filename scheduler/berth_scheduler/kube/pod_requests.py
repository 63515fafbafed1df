"""An eviction or a binding that a user asked for: one request, with the answer passed on."""

from berth_scheduler.kube.client import Client, Response
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.writes.binds import JUDGED_MANAGER, binding
from berth_scheduler.kube.writes.evictions import eviction
from berth_scheduler.kube.writes.writer import PodName


async def evict(client: Client, pod: PodName) -> Response:
    """Through the Eviction API, so that budgets hold. A new pod of the same name is left alone."""
    body = eviction(pod)
    # The server takes a disruption from the pod's budget before it checks the uid, and does not
    # give it back. A dry run takes none, so it goes first.
    path = PODS.path(pod.namespace, pod.name, "eviction")
    dry_run = await client.send("POST", path, body, params={"dryRun": "All"})
    return await client.send("POST", path, body) if dry_run.ok else dry_run


async def bind(client: Client, pod: PodName, node_name: str, *, force: bool) -> None:
    """Unless it is forced, a running Berth refuses it if the room has just gone to another pod."""
    await client.call(
        "POST",
        PODS.path(pod.namespace, pod.name, "binding"),
        binding(pod, node_name),
        params={"fieldManager": JUDGED_MANAGER if force else "berth-bind"},
    )
