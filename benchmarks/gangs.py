"""Times the engine on large gangs: `python -m benchmarks.gangs`."""

import argparse
import gc
import time
from collections.abc import Callable
from random import Random
from statistics import median
from typing import Any

from berth_scheduler.config.defaults import default_profile
from berth_scheduler.engine.decisions import Bind, Decision, Wait
from berth_scheduler.engine.engine import Engine
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import GANG_LABEL
from berth_scheduler.runtime.allocator import keep_scratch_memory
from berth_scheduler.state.cluster import Cluster

GPU = "nvidia.com/gpu"
RUNS = 5


def pod(name: str, requests: dict[str, str], labels: dict[str, str], **spec: Any) -> dict[str, Any]:
    container = {"name": "main", "image": "train:1", "resources": {"requests": requests}}
    spec |= {"schedulerName": "berth", "containers": [container]}
    return {"metadata": {"name": name, "labels": labels}, "spec": spec}


def engine_with(nodes: int, busy: int) -> Engine:
    """Nodes of 8 GPUs, of which the first `busy` are full of one-GPU pods."""
    cluster = Cluster()
    for i in range(nodes):
        allocatable = {"cpu": "64", "memory": "512Gi", "pods": "110", GPU: "8"}
        cluster.apply(
            Kind.NODE, {"metadata": {"name": f"n{i}"}, "status": {"allocatable": allocatable}}
        )
        for j in range(8 if i < busy else 0):
            cluster.apply(Kind.POD, pod(f"r{i}-{j}", {GPU: "1"}, {}, nodeName=f"n{i}"))
    gc.collect()
    gc.freeze()
    return Engine(cluster, [default_profile()], clock=time.monotonic, rng=Random(0))


def add_gang(cluster: Cluster, size: int, priority: int = 0) -> None:
    cluster.apply(Kind.POD_GROUP, {"metadata": {"name": "job"}, "spec": {"minMember": size}})
    for i in range(size):  # Each has a label of its own, as the pods of an indexed Job do.
        labels = {GANG_LABEL: "job", "index": str(i)}
        cluster.apply(Kind.POD, pod(f"w{i}", {"cpu": "8", GPU: "8"}, labels, priority=priority))


def decide(
    nodes: int, size: int, busy: int, priority: int, right: Callable[[Decision], bool]
) -> float:
    engine = engine_with(nodes, busy)
    add_gang(engine.cluster, size, priority)
    began = time.perf_counter()
    decisions = engine.step() or []
    seconds = time.perf_counter() - began
    assert len(decisions) == size and all(map(right, decisions))
    return seconds


def bystanders(nodes: int, size: int, stuck_gang: bool, seconds: float) -> float:
    """Pods a second that are placed and deleted, each deletion being a reason to retry the gang."""
    engine = engine_with(nodes, nodes - size + 1)
    if stuck_gang:
        add_gang(engine.cluster, size)
        engine.step()
    placed, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        key = engine.cluster.apply(Kind.POD, pod(f"p{placed}", {"cpu": "1"}, {}))
        while not engine.cluster.pods[key].node_name:
            engine.step()
        engine.cluster.delete(Kind.POD, key)
        placed += 1
    return placed / (time.perf_counter() - began)


def main() -> None:
    keep_scratch_memory()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=15, help="for each bystander run")
    options = parser.parse_args()
    nodes, size = options.nodes, options.size
    cases: dict[str, tuple[int, int, Callable[[Decision], bool]]] = {
        "fits": (0, 0, lambda d: isinstance(d, Bind)),
        "is one node short": (nodes - size + 1, 0, lambda d: isinstance(d, Wait) and not d.victims),
        "must preempt": (nodes, 10, lambda d: isinstance(d, Wait) and bool(d.victims)),
    }
    for name, case in cases.items():
        seconds = median(decide(nodes, size, *case) for _ in range(RUNS))
        print(f"A gang of {size} on {nodes} nodes that {name}: {seconds:.2f} s")
    ratios = [
        bystanders(nodes, size, True, options.seconds)
        / bystanders(nodes, size, False, options.seconds)
        for _ in range(3)
    ]
    print(f"Other pods beside the stuck gang: {median(ratios):.0%} of their speed without it")


if __name__ == "__main__":
    main()
