"""How many GPUs stay idle with and without PackAccelerators, on a production trace.

The trace is the one of benchmarks.trace. Pods are drawn at random from its `multigpu50` list until
they ask for every GPU of the cluster. They arrive one by one, and none finishes.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from random import Random

from benchmarks.trace import GPU, read
from berth_scheduler.config import load_policy
from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.state.cluster import Cluster
from tests.support import builders

MOST_IDLE = 0.02
# CPU-only pods count as spread if they use this share of the nodes that they use by default.
LEAST_SPREAD = 0.8


def draw(trace, gpus, rng):
    pods = []
    while gpus > 0:
        source = rng.choice(trace)
        pods.append(read_pod(source | {"metadata": {"name": f"pod-{len(pods)}"}}))
        gpus -= pods[-1].requests.get(GPU, 0)
    return pods


def fill(nodes, pods, profile, rng):
    """The idle GPUs, and the pods that were placed, each with its node."""
    cluster, placed = Cluster(), []
    for node in nodes:
        cluster.apply(Kind.NODE, node)
    for pod in pods:
        node = attempt(profile, pod, cluster, rng, may_preempt=False)
        if not isinstance(node, Failure):
            cluster.put_pod(pod)
            cluster.assume(pod, node.name)
            placed.append((pod, node.name))
    return int(cluster.nodes.free(GPU).sum()), placed


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_packing", description=__doc__)
    parser.add_argument("folder", type=Path, help="The folder of the trace's CSV files")
    parser.add_argument("--seeds", type=int, default=5, help="Default: %(default)s")
    parser.add_argument("--pods", default="openb_pod_list_multigpu50.csv")
    arguments = parser.parse_args()
    try:
        nodes = read(arguments.folder / "openb_node_list_all_node.csv", builders.node, "sn", "gpu")
        trace = read(arguments.folder / arguments.pods, builders.pod, "name", "num_gpu")
    except OSError as error:
        parser.error(str(error))
    gpus = sum(int(node["status"]["allocatable"].get(GPU, 0)) for node in nodes)
    policies = {"default": load_policy(), "packed": load_policy(plugins=["PackAccelerators"])}

    print(
        "| Seed | Scoring | Idle GPUs | 4+ GPU pods | CPU-only pods | Their nodes | Most on one |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    met = True
    for seed in range(arguments.seeds):
        pods = draw(trace, gpus, Random(seed))
        large = sum(pod.requests.get(GPU, 0) >= 4 for pod in pods)
        plain = sum(not pod.requests.get(GPU) for pod in pods)
        idle, hosts = {}, {}
        for name, policy in policies.items():
            idle[name], placed = fill(nodes, pods, policy.profiles[0], Random(seed))
            hosts[name] = Counter(node for pod, node in placed if not pod.requests.get(GPU))
            cells = (
                f"{idle[name]:,} ({idle[name] / gpus:.1%})",
                f"{sum(pod.requests.get(GPU, 0) >= 4 for pod, _ in placed)} of {large}",
                f"{hosts[name].total()} of {plain}",
                len(hosts[name]),
                max(hosts[name].values(), default=0),
            )
            print(f"| {seed} | {name} |", *(f"{cell} |" for cell in cells), flush=True)
        met &= idle["packed"] <= MOST_IDLE * gpus
        met &= len(hosts["packed"]) >= LEAST_SPREAD * len(hosts["default"])
    print(f"At most {MOST_IDLE:.0%} idle, and CPU-only pods spread: {'yes' if met else 'NO'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
