"""Binds one pod where a user says, after the writes that its volumes need."""

import asyncio
import time

from berth_scheduler.engine.placing import place
from berth_scheduler.errors import BerthError
from berth_scheduler.framework.contract import PluginError, PreBind
from berth_scheduler.framework.profile import Profile
from berth_scheduler.kube import pod_requests
from berth_scheduler.kube.client import MERGE_PATCH, Client
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster

_POLL_SECONDS = 0.5


def preparations(pod: Pod, node: Node, profile: Profile, cluster: Cluster) -> list[PreBind]:
    """Raises `PluginError` if the pod's volumes cannot be had on the node."""
    with cluster.trial():
        return list(place(profile, pod, node, cluster).pre_binds.values())


async def bind(
    client: Client, cluster: Cluster, pod: Pod, node: Node, steps: list[PreBind]
) -> None:
    """Without `steps`, a claim that waits for its first consumer would wait for ever."""
    for kind, result, patch in (write for step in steps for write in step.writes):
        path = kind.resource.path(result.namespace, result.name)
        cluster.apply(kind, await client.call("PATCH", path, patch, content_type=MERGE_PATCH))
    deadline = time.monotonic() + max((step.timeout for step in steps), default=0)
    try:
        while not all(step.ready(cluster.nodes) for step in steps):
            if time.monotonic() > deadline:
                raise BerthError(f"the volumes of {pod.key} were not bound in time; nor is the pod")
            await asyncio.sleep(_POLL_SECONDS)
            await _read_volumes(client, cluster, pod)
    except PluginError as error:
        raise BerthError(f"{pod.key} is not bound: {error}") from None
    await pod_requests.bind(client, pod, node.name)


async def _read_volumes(client: Client, cluster: Cluster, pod: Pod) -> None:
    for use in pod.template.claims:
        key = f"{pod.namespace}/{use.name}"
        if raw := await client.get(Kind.CLAIM.resource, pod.namespace, use.name):
            cluster.apply(Kind.CLAIM, raw)
            name = cluster.objects.claims.all[key].volume_name
            if name and (raw := await client.get(Kind.VOLUME.resource, "", name)):
                cluster.apply(Kind.VOLUME, raw)
        else:
            cluster.delete(Kind.CLAIM, key)
