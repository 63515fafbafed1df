"""Times drain and rebalance plans on a cluster built in memory: `python -m benchmarks.plans`."""

import argparse
import gc
import time
from random import Random

import msgspec

from berth_scheduler.commands.drain.plan import plan_drain
from berth_scheduler.commands.rebalance.movable import Scope
from berth_scheduler.commands.rebalance.plan import plan_rebalance
from berth_scheduler.config import load_policy
from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.owners import Owners
from berth_scheduler.model.kinds import Kind
from berth_scheduler.runtime.allocator import keep_scratch_memory
from berth_scheduler.state.cluster import Cluster
from tests.support.builders import HOSTNAME, ZONE, node
from tests.support.workloads import budget, workload
from tests.support.world import apart, spread

TARGET_SECONDS = 2
REPLICAS = 30
ZONES = 3


def objects(nodes, skewed_share):
    """30 pods a node. A third of the workloads spread hard, a third softly, and a sixth repel."""
    rng = Random(0)
    for index in range(nodes):
        yield node(f"node-{index}", cpu=32, memory="128Gi", zone=f"zone-{index % ZONES}")
    by_zone = [range(zone, nodes, ZONES) for zone in range(ZONES)]
    for index in range(nodes):
        name, even = f"app-{index}", REPLICAS // ZONES
        counts = [even] * ZONES if rng.random() >= skewed_share else [even + 2, even, even - 2]
        hosts = [n for zone, k in zip(by_zone, counts, strict=True) for n in rng.sample(zone, k)]
        labels = {"app": name}
        rules = {}
        if index % 3 < 2:
            rule = spread(labels, ZONE, hard=index % 3 == 0) | {"nodeTaintsPolicy": "Honor"}
            rules = {"topology_spread_constraints": [rule]}
        elif index % 2:
            rules = {"affinity": apart(labels, HOSTNAME)}
        on = " ".join(f"node-{n}" for n in hosts)
        yield from workload(name, on, cpu=f"{100 + index % 8 * 50}m", memory="512Mi", **rules)
        if index % 4 == 0:
            yield budget(name, REPLICAS, REPLICAS - 1)


def load(nodes, skewed_share):
    cluster, objects_by_kind = Cluster(), {}
    gc.disable()  # As the commands do while they read.
    for obj in objects(nodes, skewed_share):
        raw = msgspec.json.encode(obj)
        objects_by_kind.setdefault(obj["kind"], {})[cluster.apply(Kind(obj["kind"]), raw)] = raw
    gc.freeze()
    gc.enable()
    return cluster, objects_by_kind


def plans(cluster, objects_by_kind):
    """Each title, with a function that plans and says what it found."""
    profile_of = load_policy().profile_for

    def drain(names):
        plan = plan_drain(cluster, names, profile_of, Owners(objects_by_kind, Admission()))
        verdict = "safe" if plan.safe else "not safe"
        return f"{len(plan.pods):,} pods, {plan.orders_tried} orders, {verdict}"

    def rebalance():
        scope = Scope(None, ["berth"], 10)
        plan = plan_rebalance(cluster, profile_of, Owners(objects_by_kind, Admission()), scope)
        return f"{len(plan.moves)} moves, {len(plan.left_alone):,} left alone"

    def rebalance_in_vain():
        with cluster.trial():
            for name in last_zone:
                full = msgspec.structs.replace(cluster.node(name), allocatable={})
                cluster.put_node(full)
            return rebalance()

    names = [each.name for each in cluster.nodes]
    last_zone = names[ZONES - 1 :: ZONES]
    yield "drain-plan, one node", lambda: drain(names[:1])
    yield "drain-plan, 2% of the nodes", lambda: drain(names[: max(1, len(names) // 50)])
    yield "drain-plan, a whole zone", lambda: drain(last_zone)
    yield "rebalance -A", rebalance
    yield "rebalance -A, the emptiest zone full", rebalance_in_vain


def main():
    keep_scratch_memory()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="at least 36")
    parser.add_argument("--skewed", type=float, default=0.2, help="share of skewed workloads")
    options = parser.parse_args()
    cluster, objects_by_kind = load(options.nodes, options.skewed)
    print(f"{len(cluster.nodes):,} nodes, {len(cluster.pods):,} pods; target {TARGET_SECONDS} s")
    for title, plan in plans(cluster, objects_by_kind):
        wall, cpu = time.perf_counter(), time.process_time()
        found = plan()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{title:38} {wall:6.2f} s (CPU {cpu:5.2f} s)  {found}", flush=True)


if __name__ == "__main__":
    main()
