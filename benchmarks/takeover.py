"""Time from the leader's end to its standby's first bind, with the default Lease settings."""

import argparse
import itertools
import signal
import sys
import time

from tests.support import builders, eventually
from tests.support.cluster import NO_CONTROLLERS, Cluster
from tests.support.scheduler import Scheduler

LIMITS = {signal.SIGTERM: 3.0, signal.SIGKILL: 20.0}
_serial = itertools.count()


def take_over(cluster, leader, how):
    standby = Scheduler(cluster.processes, cluster.kubeconfig).synced()
    began = time.monotonic()
    leader.stop(how)
    name = f"probe-{next(_serial)}"
    cluster.api.create(builders.pod(name))
    eventually(lambda: cluster.node_of(name), interval=0.02)
    return standby, time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    met = True
    with Cluster([NO_CONTROLLERS]) as cluster:
        cluster.api.create_all(builders.node(f"n{i}") for i in range(options.nodes))
        cluster.api.create_all(builders.pod(f"p{i}", node=f"n{i}") for i in range(options.nodes))
        leader = Scheduler(cluster.processes, cluster.kubeconfig)
        eventually(leader.leading)
        for how, limit in LIMITS.items():
            times = []
            for _ in range(options.rounds):
                leader, seconds = take_over(cluster, leader, how)
                times.append(seconds)
            print(f"{how.name}: {', '.join(f'{t:.2f}' for t in times)} s (limit {limit:g} s)")
            met &= max(times) < limit
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
