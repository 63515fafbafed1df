"""`berth bind`: puts one Pending pod on the node that a user names, if the filters allow it."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from berth_scheduler.commands.shared.lookup import find_node, pod_hint
from berth_scheduler.commands.shared.misses import Misses
from berth_scheduler.commands.shared.sources import Note, ignore, read_cluster, served_names
from berth_scheduler.config import Policy
from berth_scheduler.engine.gangs.placement import bound_together
from berth_scheduler.engine.placing import place
from berth_scheduler.engine.pre_binds import PreBindTimeout, pre_binds_ready
from berth_scheduler.errors import BerthError
from berth_scheduler.framework.contract import PluginError, PreBind
from berth_scheduler.framework.profile import Profile
from berth_scheduler.kube import pod_requests
from berth_scheduler.kube.client import MERGE_PATCH, Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.volume_binding import VolumeBinding
from berth_scheduler.state.cluster import Cluster

_POLL_SECONDS = 0.5


class BindVerdict(NamedTuple):
    pod: str
    node: str
    objections: list[str]
    allowed: bool
    """There is no objection, or the caller overruled them."""


def run(
    key: str,
    node_name: str,
    policy: Policy,
    credentials: Credentials,
    *,
    force: bool = False,
    dry_run: bool = False,
    note: Note = ignore,
    on_verdict: Callable[[BindVerdict], object] = ignore,
) -> BindVerdict:
    """`on_verdict` is called before any write, since the wait for volumes can be long."""

    async def judge_and_bind() -> BindVerdict:
        async with Client(credentials) as client:
            served = await served_names(client, policy, note)
            cluster, _ = await read_cluster(client, whole=True)
            pod, node = _find_pod(key, cluster), find_node(node_name, cluster)
            profile = policy.also_serving(served).profile_for(pod.spec.scheduler_name)
            reasons = objections(pod, node, profile, cluster)
            try:
                with cluster.trial():
                    steps = place(profile, pod, node, cluster).pre_binds
            except PluginError as error:
                steps, reasons = {}, reasons or [str(error)]
            on_verdict(verdict := BindVerdict(key, node.name, reasons, force or not reasons))
            if verdict.allowed and not dry_run:
                if steps:
                    note("waiting for " + " and ".join(map(_awaited, steps)))
                    await _pre_bind(client, cluster, pod, steps)
                await pod_requests.bind(client, pod, node.name, force=force)
            return verdict

    return asyncio.run(judge_and_bind())


def objections(pod: Pod, node: Node, profile: Profile, cluster: Cluster) -> list[str]:
    """Those that a user may overrule. Raises `BerthError` for what the API server would refuse."""
    if pod.node_name:
        raise BerthError(f"{pod.key} is already on {pod.node_name}; a bound pod cannot be moved")
    if pod.terminating:
        raise BerthError(f"{pod.key} is being deleted")
    if pod.spec.gates:
        raise BerthError(f"{pod.key} has scheduling gates: {', '.join(pod.spec.gates)}")
    row = cluster.nodes.row_of(node.name)
    assert row is not None
    try:
        found = ["a plugin holds the pod back"] if profile.holds_back(pod) else []
        miss = Misses(profile, pod, cluster).miss(row)
        # The first entries are shortfalls such as "2 more CPU", which have no verb of their own.
        found += [f"needs {want}" for want in miss.wants[: len(miss.short)]]
        found += miss.wants[len(miss.short) :]
    except PluginError as error:
        found = [str(error)]
    needed = bound_together(pod, profile, cluster)
    if needed is None or needed > 1:
        lack = "does not exist" if needed is None else f"needs {needed} more pods at once"
        found.append(f"its PodGroup {pod.gang} {lack}")
    return found


def _find_pod(key: str, cluster: Cluster) -> Pod:
    if pod := cluster.pods.get(key):
        return pod
    namespace, _, name = key.rpartition("/")
    raise BerthError(
        f"there is no unfinished pod {key}{pod_hint(namespace, name, cluster.pods.values())}"
    )


def _awaited(plugin: str) -> str:
    return "its volumes to be bound" if plugin == VolumeBinding.name else f"the plugin {plugin}"


async def _pre_bind(client: Client, cluster: Cluster, pod: Pod, steps: dict[str, PreBind]) -> None:
    """Without these writes, a claim that waits for its first consumer would wait for ever."""
    for kind, result, patch in (write for step in steps.values() for write in step.writes):
        path = kind.resource.path(result.namespace, result.name)
        cluster.apply(kind, await client.call("PATCH", path, patch, content_type=MERGE_PATCH))
    began = time.monotonic()
    try:
        while not pre_binds_ready(steps, cluster.nodes, time.monotonic() - began):
            await asyncio.sleep(_POLL_SECONDS)
            await _read_volumes(client, cluster, pod)
    except PluginError as error:
        if isinstance(error, PreBindTimeout) and error.plugin == VolumeBinding.name:
            raise BerthError(
                f"the volumes of {pod.key} were not bound in time; nor is the pod"
            ) from None
        raise BerthError(f"{pod.key} is not bound: {error}") from None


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
