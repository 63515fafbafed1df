"""Checks and makes one binding, and tells the user how it went."""

import sys

from berth_scheduler.commands.bind import find_node, objections
from berth_scheduler.commands.bind_request import bind, preparations
from berth_scheduler.commands.shared.lookup import pod_hint
from berth_scheduler.commands.shared.sources import note
from berth_scheduler.commands.shared.terminal import joined
from berth_scheduler.config import Policy
from berth_scheduler.errors import BerthError
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.mirror import load
from berth_scheduler.kube.schedulers import find_schedulers, policy_notice
from berth_scheduler.state.cluster import Cluster


async def run(
    credentials: Credentials, policy: Policy, key: str, name: str, *, force: bool, dry_run: bool
) -> bool:
    cluster = Cluster()
    async with Client(credentials) as client:
        note(policy_notice(await find_schedulers(client), policy.hash))
        await load(client, cluster)
        pod = cluster.pods.get(key)
        if pod is None:
            namespace, _, pod_name = key.rpartition("/")
            hint = pod_hint(namespace, pod_name, cluster.pods.values())
            raise BerthError(f"there is no unfinished pod {key}{hint}")
        node, profile = find_node(name, cluster), policy.profile_for(pod.spec.scheduler_name)
        reasons = objections(pod, node, profile, cluster)
        try:
            steps = preparations(pod, node, profile, cluster)
        except PluginError as error:
            steps, reasons = [], reasons or [str(error)]
        if reasons:
            verdict = "Forcing" if force else "Refusing to bind"
            lines = [f"{verdict} {key} to {node.name}:", *(f"  {reason}" for reason in reasons)]
            lines += [] if force else ["Pass --force to bind it all the same."]
            print(joined(lines), file=sys.stderr)
            if not force:
                return False
        if not dry_run:
            if steps:
                note("waiting for its volumes to be bound")
            await bind(client, cluster, pod, node, steps)
    print(joined([f"{key} {'would be' if dry_run else 'is'} bound to {node.name}"]))
    return True
