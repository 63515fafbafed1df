"""Memory of `berth run` while pods with ever-new labels and selectors come and go."""

import argparse
import sys

from tests.support import builders, eventually
from tests.support.builders import HOSTNAME, ZONE
from tests.support.cluster import NO_CONTROLLERS, Cluster
from tests.support.scheduler import Scheduler

NODES, WAVE, GROUP = 200, 1000, 5
LIMIT = 1.10


def make_pod(number):
    """Each small group has its own label key and value, requests, and one kind of constraint."""
    group = number // GROUP
    labels = {"pod-template-hash": f"h{group}", f"run-{group}": "yes", "pod": f"p{number}"}
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {f"run-{group}": "yes"}}}
    spread = {**term, "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    preferred = [{"weight": 10, "podAffinityTerm": {**term, "topologyKey": ZONE}}]
    constraints = [
        {"tolerations": [{"key": f"t{group}", "operator": "Exists"}]},
        {"topology_spread_constraints": [spread]},
        {
            "affinity": {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
            }
        },
        {
            "affinity": {
                "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
            }
        },
        {"node_selector": {f"nowhere-{group}": "yes"}},
    ]
    return builders.pod(f"p{number}", memory=10**6 + group, labels=labels, **constraints[group % 5])


def run_wave(api, scheduler, first):
    api.create_all(map(make_pod, range(first, first + WAVE)))
    eventually(
        lambda: (
            scheduler.metric("scheduler_cache_size", type="pods") == WAVE * 4 // 5
            and scheduler.metric("scheduler_pending_pods", queue="unschedulable") == WAVE // 5
            and not scheduler.metric("berth_writes_pending")
        ),
        timeout=300,
    )
    api.delete("pods")
    eventually(lambda: not scheduler.metric("scheduler_cache_size", type="pods"), timeout=300)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=200_000)
    total = parser.parse_args().pods
    step, readings = max(total // 10 // WAVE, 1) * WAVE, []
    with Cluster([NO_CONTROLLERS, "--event-ttl=1m", "--delete-collection-workers=8"]) as cluster:
        cluster.api.create_all(builders.node(f"n{i}", zone=f"z{i % 5}") for i in range(NODES))
        scheduler = Scheduler(cluster.processes, cluster.kubeconfig).synced()
        for first in range(0, total, WAVE):
            run_wave(cluster.api, scheduler, first)
            if (first + WAVE) % step == 0:
                readings.append(scheduler.metric("process_resident_memory_bytes"))
                print(f"{first + WAVE:7} pods  {readings[-1] / 2**20:6.1f} MiB", flush=True)
    growth = readings[-1] / readings[0]
    print(f"the last reading is {growth:.3f} times the first (limit {LIMIT})")
    return 0 if growth <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
