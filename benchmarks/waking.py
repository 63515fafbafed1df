"""Time from the change that frees a waiting pod to its bind, for each plugin that can reject it."""

import sys
import time

from berth.sandbox.processes import Processes
from tests.support import builders, eventually
from tests.support.cluster import NO_CONTROLLERS, Cluster
from tests.support.scheduler import Scheduler
from tests.support.waiting import SCENES

LIMIT_SECONDS = 1.0


def seconds_to_bind(cluster, scene):
    steps = scene(cluster.api)
    options, reason = next(steps)
    with Processes() as processes:
        Scheduler(processes, cluster.kubeconfig, "--no-leader-elect").synced()
        cluster.api.create(builders.pod("waiter", **options))
        eventually(lambda: reason in cluster.scheduled_condition("waiter").get("message", ""))
        began = time.monotonic()
        next(steps, None)
        eventually(lambda: cluster.node_of("waiter"), interval=0.002)
        return time.monotonic() - began


def main():
    times = []
    with Cluster([NO_CONTROLLERS]) as cluster:
        for scene in SCENES:
            times.append(seconds_to_bind(cluster, scene))
            print(f"{scene.__name__:32} {times[-1] * 1000:5.0f} ms", flush=True)
            cluster.wipe()
    print(f"slowest: {max(times) * 1000:.0f} ms (limit {LIMIT_SECONDS * 1000:.0f} ms)")
    return 0 if max(times) < LIMIT_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
