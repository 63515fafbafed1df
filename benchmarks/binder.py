"""A scheduler that decides nothing. It makes the writes that any scheduler must, and no others.

Its speed is what the API server allows. Events follow the last bind.
"""

import asyncio
import sys
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from benchmarks import shapes
from benchmarks.actors import watch_claims
from benchmarks.workloads import WORKLOADS
from berth_scheduler.kube.client import MERGE_PATCH, STRATEGIC_PATCH, Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.resources import EVENTS, PODS
from berth_scheduler.kube.watch import list_all
from berth_scheduler.model.kinds import Kind
from berth_scheduler.runtime import event_loop

IN_FLIGHT = 64


class Binder:
    def __init__(self, client, workload, nodes):
        self.client, self.nodes = client, nodes
        self.prepare = {shapes.preemptor: self.preempt, shapes.claimant: self.provision}.get(
            workload.shape
        )
        self.claim_bound = defaultdict(asyncio.Event)

    async def run(self):
        pending = await list_all(self.client, PODS, fieldSelector="spec.nodeName=")
        self.pods = [msgspec.json.decode(raw)["metadata"] for raw in pending]
        if self.prepare == self.provision:
            self.watching = await watch_claims(self.client, self.claim_changed)
        for step in (self.bind, self.announce):
            todo = enumerate(self.pods)
            await asyncio.gather(*(self.work(step, todo) for _ in range(IN_FLIGHT)))

    async def work(self, step, todo):
        for index, pod in todo:
            await step(index % self.nodes, {"name": pod["name"], "uid": pod["uid"]})

    async def bind(self, node, pod):
        if self.prepare:
            await self.prepare(node, pod["name"])
        binding = {"metadata": pod, "target": {"name": shapes.node_name(node)}}
        await self.client.call("POST", PODS.path("default", pod["name"], "binding"), binding)

    async def announce(self, node, pod):
        event = {
            "metadata": {"name": f"{pod['name']}.1"},
            "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "reportingController": "binder",
            "reportingInstance": "binder",
            "action": "Binding",
            "reason": "Scheduled",
            "type": "Normal",
            "regarding": {"kind": "Pod", "namespace": "default", **pod},
            "note": f"Successfully assigned default/{pod['name']} to {shapes.node_name(node)}",
        }
        await self.client.call("POST", EVENTS.path("default"), event)

    async def preempt(self, node, name):
        await self.patch_status(name, {"nominatedNodeName": shapes.node_name(node)})
        condition = {"type": "DisruptionTarget", "status": "True"}
        for turn in range(shapes.VICTIMS_NEEDED):
            victim = shapes.victim_name(node, turn)
            await self.patch_status(victim, {"conditions": [condition]})
            await self.client.call("DELETE", PODS.path("default", victim))

    async def patch_status(self, name, status):
        path = PODS.path("default", name, "status")
        await self.client.call("PATCH", path, {"status": status}, content_type=STRATEGIC_PATCH)

    async def provision(self, node, name):
        patch = {"metadata": {"annotations": {shapes.SELECTED_NODE: shapes.node_name(node)}}}
        path = Kind.CLAIM.resource.path("default", name)
        await self.client.call("PATCH", path, patch, content_type=MERGE_PATCH)
        await self.claim_bound[name].wait()

    def claim_changed(self, claim):
        if "volumeName" in claim["spec"]:
            self.claim_bound[claim["metadata"]["name"]].set()


async def main(kubeconfig, workload, nodes):
    async with Client(Credentials(Path(kubeconfig))) as client:
        await Binder(client, WORKLOADS[workload], int(nodes)).run()
        await asyncio.Future()  # Its meters are read while it lives.


if __name__ == "__main__":
    event_loop.run(main(*sys.argv[1:]))
