"""The engine alone, with no API server: CPU time a decision as the cluster grows."""

import argparse
import gc
import itertools
import sys
import time
from dataclasses import replace
from random import Random

from benchmarks import shapes
from benchmarks.workloads import WORKLOADS
from berth_scheduler.config.defaults import default_profile
from berth_scheduler.engine.decisions import Bind
from berth_scheduler.engine.engine import Engine
from berth_scheduler.model.kinds import Kind
from berth_scheduler.runtime.allocator import keep_scratch_memory
from berth_scheduler.state.cluster import Cluster

_DEFAULT = "basic unique spread anti prefer mixed realistic own-selectors many-terms preempt-5000"


def microseconds_a_decision(workload):
    cluster, watched = Cluster(), {kind.value for kind in Kind}
    nodes = map(shapes.node, range(workload.nodes))
    stored = (nodes, workload.resident_pods(), workload.scenery(workload), workload.timed_pods())
    for item in itertools.chain(*stored):
        item["metadata"].setdefault("namespace", "" if item["kind"] == "Node" else "default")
        if item.get("spec", {}).get("priorityClassName"):
            item["spec"]["priority"] = 1000  # As admission would.
        if item["kind"] in watched:
            cluster.apply(Kind(item["kind"]), item)
    engine = Engine(cluster, [default_profile()], clock=lambda: 0.0, rng=Random(0))
    gc.collect()
    gc.freeze()  # As `berth run` does after its first list.
    began = time.process_time()
    decisions = [engine.step()[0] for _ in range(workload.pods)]
    seconds = time.process_time() - began
    gc.unfreeze()
    if not all(isinstance(each, Bind) or cluster.current(each.pod).nominated for each in decisions):
        sys.exit(f"{workload.name}: a pod found no node among {workload.nodes}")
    return 1e6 * seconds / workload.pods


def main():
    keep_scratch_memory()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=_DEFAULT.split(), metavar="WORKLOAD")
    parser.add_argument("--nodes", nargs="+", type=int, default=[500, 5000, 50_000])
    parser.add_argument("--pods", type=int, default=2000, help="At most. Default: %(default)s")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")

    sizes = sorted(arguments.nodes)
    print("| µs a decision |", *(f"{size:>7,} nodes |" for size in sizes), "Linear or better |")
    print("|---------------|" + "--------------:|" * len(sizes) + "------------------|")
    verdicts = []
    for name in arguments.workloads:
        workload = replace(WORKLOADS[name], pods=min(arguments.pods, WORKLOADS[name].pods))
        microseconds_a_decision(replace(workload, nodes=100, pods=10))  # First calls import things.
        times = [microseconds_a_decision(replace(workload, nodes=size)) for size in sizes]
        a_node = [spent / size for spent, size in zip(times, sizes, strict=True)]
        verdicts.append(a_node == sorted(a_node, reverse=True))
        cells = (f"{spent:13,.0f} |" for spent in times)
        print(f"| {name:13} |", *cells, f"{'yes' if verdicts[-1] else 'NO':16} |", flush=True)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
