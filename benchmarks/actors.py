"""What else happens in a cluster during a run: `python -m benchmarks.actors KUBECONFIG NAME`."""

import asyncio
import itertools
import sys
from pathlib import Path

import msgspec

from benchmarks import shapes
from berth_scheduler.kube.client import MERGE_PATCH, Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.watch import Watch
from berth_scheduler.model.kinds import Kind
from berth_scheduler.runtime import event_loop
from tests.support import builders

READY = "ready"


async def watch_claims(client, changed):
    """Call `changed` with each claim that changes from now on. Returns the watching task."""

    class Receiver:
        list_started = listed = list_finished = lambda *_: None

        def changed(self, changes):
            for change in changes:
                changed(msgspec.json.decode(change.object))

    watch = Watch(client, Kind.CLAIM.resource, Receiver())
    task = asyncio.create_task(watch.run())
    await watch.synced.wait()
    return task


async def provisioner(client):
    """Give each claim a volume on the node that the scheduler chose, in two writes."""

    async def provision(name, uid, node):
        here = {"key": builders.HOSTNAME, "operator": "In", "values": [node]}
        spec = {
            "storageClassName": "disks",
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": shapes.DRIVER, "volumeHandle": name},
            "claimRef": {"namespace": "default", "name": name, "uid": uid},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        }
        await client.call(
            "POST", Kind.VOLUME.resource.path(), {"metadata": {"name": name}, "spec": spec}
        )
        bound = {
            "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"volumeName": name},
        }
        await client.call(
            "PATCH", Kind.CLAIM.resource.path("default", name), bound, content_type=MERGE_PATCH
        )

    def changed(claim):
        metadata = claim["metadata"]
        node = metadata.get("annotations", {}).get(shapes.SELECTED_NODE)
        if node and metadata["name"] not in begun:
            begun.add(metadata["name"])
            tasks.create_task(provision(metadata["name"], metadata["uid"], node))

    begun = set()
    async with asyncio.TaskGroup() as tasks:
        watching = await watch_claims(client, changed)
        print(READY, flush=True)
        await watching


async def churn(client):
    """Replace a bound pod ten times a second, and a node once a second."""

    async def replace(resource, namespace, make, period):
        for turn in itertools.count():
            item = make(f"churn-{turn}")
            await client.call("POST", resource.path(namespace), item)
            await asyncio.sleep(period)
            path = resource.path(namespace, item["metadata"]["name"])
            await client.call("DELETE", path, {"gracePeriodSeconds": 0})

    def pod(name):
        return builders.pod(name, cpu="100m", node=shapes.node_name(0))

    def node(name):
        # Tainted as a node that has just joined, so no timed pod is lost with it.
        return builders.node(name, taints=[builders.taint("node.kubernetes.io/not-ready")])

    print(READY, flush=True)
    await asyncio.gather(
        replace(PODS, "default", pod, 0.1), replace(Kind.NODE.resource, "", node, 1)
    )


async def main(kubeconfig, name):
    async with Client(Credentials(Path(kubeconfig))) as client:
        await {"provisioner": provisioner, "churn": churn}[name](client)


if __name__ == "__main__":
    event_loop.run(main(*sys.argv[1:]))
