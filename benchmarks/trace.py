"""Put a production trace through `berth run`, and check the outcome with independent sums.

The trace is Alibaba's cluster-trace-gpu-v2023 (github.com/alibaba/clusterdata), published with
Weng et al., "Beware of Fragmentation", USENIX ATC 2023. Pods ask for whole GPUs and never finish.
"""

import argparse
import csv
import sys
import time
from pathlib import Path

from benchmarks import checks, stores
from berth.sandbox.sandbox import start_scheduler
from tests.support import builders, metric

GPU = "nvidia.com/gpu"


def read(path, build, name_column, gpu_column):
    with path.open(newline="") as file:
        return [
            build(
                row[name_column],
                cpu=f"{row['cpu_milli']}m",
                memory=f"{row['memory_mib']}Mi",
                resources={GPU: row[gpu_column]} if int(row[gpu_column]) else None,
            )
            for row in csv.DictReader(file)
        ]


def reason(pod):
    """The message of the condition that cluster autoscalers read."""
    for each in pod["status"].get("conditions", ()):
        if (each["type"], each.get("reason")) == ("PodScheduled", "Unschedulable"):
            return each.get("message")
    return None


def schedule(nodes, pods):
    """The pods as stored, once each is bound or has been given a reason."""
    with stores.control_plane() as plane:
        plane.api.create_all([*nodes, *pods])
        began = time.monotonic()
        scheduler = start_scheduler(plane)
        scheduler.wait_until_ready()

        def all_tried():
            attempts = metric(scheduler.metrics_port, "scheduler_schedule_attempts_total")
            waiting = plane.api.each("pods", fields="spec.nodeName=")
            return attempts >= len(pods) and all(map(reason, waiting))

        scheduler.process.wait_until(all_tried, timeout=600)
        print(f"{time.monotonic() - began:.1f} s from the scheduler's start to the last verdict")
        return plane.api.list("pods")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trace", description=__doc__)
    parser.add_argument("folder", type=Path, help="The folder of the trace's CSV files")
    parser.add_argument("--pods", default="openb_pod_list_default.csv", help="Default: %(default)s")
    arguments = parser.parse_args()
    try:
        nodes = read(arguments.folder / "openb_node_list_all_node.csv", builders.node, "sn", "gpu")
        wanted = read(arguments.folder / arguments.pods, builders.pod, "name", "num_gpu")
    except OSError as error:
        parser.error(str(error))

    pods = schedule(nodes, wanted)
    room = checks.room_left(nodes, pods)
    left = [pod for pod in pods if not pod["spec"].get("nodeName")]
    problems = list(checks.overcommitted(room))
    problems += [f"{pod['metadata']['name']} would fit" for pod in left if checks.fits(pod, room)]
    if len(pods) != len(wanted):
        problems.append(f"{len(wanted) - len(pods)} pods are gone")

    print(f"{len(nodes):,} nodes, {len(pods) - len(left):,} pods bound, {len(left):,} left over")
    print(f"{sum(each[GPU] for each in room.values()):,} GPUs idle")
    if left:
        print(f"For example, {left[0]['metadata']['name']}: {reason(left[0])}")
    print("\n".join(problems) or "No node is overcommitted, and no pod left over fits anywhere.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
