"""How much of its rate a scheduler keeps while Berth's webhook for Bindings is registered.

One long backlog is bound while the registration comes and goes, so that the machine's changes of
speed fall on both sides alike. Berth runs throughout, and shares the cores.
"""

import argparse
import itertools
import statistics
import sys
import time
from dataclasses import replace

from benchmarks import contenders, stores
from benchmarks.stopwatch import Stopwatch
from benchmarks.workloads import BERTH, KUBE, WORKLOADS
from berth.sandbox.sandbox import start_ruling_scheduler, wait_for_rulings

TARGET = 0.85
PODS, WINDOW = 20_000, 600
# The API server hears of the change through a watch, and binds that are under way finish first.
SETTLING = 150
REGISTRATION = ("ValidatingWebhookConfiguration", "berth-scheduler")


def windows(workload, name):
    """For each window: whether the webhook was on, and the seconds and CPU seconds a pod."""
    with stores.control_plane(stores.filled(workload.layers())) as plane:
        api, stopwatch = plane.api, Stopwatch(plane.api, workload.pods)
        berth = start_ruling_scheduler(plane, *(["--scheduler-name=idle"] if name == KUBE else []))
        berth.wait_until_ready()
        wait_for_rulings(plane, berth)
        registration = api.get(*REGISTRATION)
        registration["metadata"] = {"name": REGISTRATION[1]}
        if name == KUBE:
            contenders.start(KUBE, plane, workload)

        def after(binds):
            goal = len(stopwatch.bound_at) + binds
            while len(stopwatch.bound_at) < goal:
                plane.processes.check()
                time.sleep(0.01)
            used = map(contenders.cpu_seconds, (berth.process, plane.api_server))
            return len(stopwatch.bound_at), time.monotonic(), *used

        after(WINDOW)
        for on in itertools.cycle((False, True)):
            if len(stopwatch.bound_at) > workload.pods - 2 * WINDOW:
                return
            api.create(registration) if on else api.delete(*REGISTRATION)
            start, end = after(SETTLING), after(WINDOW)
            binds, *spent = (later - earlier for earlier, later in zip(start, end, strict=True))
            yield on, [each / binds for each in spent]


def kept(workload, name):
    """The median ratio of neighbouring windows' rates, on to off."""
    found = list(windows(workload, name))
    for on in (False, True):
        rows = [spent for state, spent in found if state == on]
        seconds, berth, server = map(statistics.mean, zip(*rows, strict=True))
        print(
            f"{workload.name}, {name}, webhook {'on' if on else 'off'}: {1 / seconds:.0f} pods/s; "
            f"ms of CPU a pod: Berth {1000 * berth:.2f}, API server {1000 * server:.2f}"
        )
    ratios = [
        (first[0] / second[0]) ** (-1 if on else 1)
        for (on, first), (_, second) in itertools.pairwise(found)
    ]
    low, median, high = statistics.quantiles(ratios)
    print(f"  it keeps {median:.1%}; quartiles {low:.0%} and {high:.0%} of {len(ratios)} pairs")
    return median


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["basic"], metavar="WORKLOAD")
    options, met = parser.parse_args(), True
    for name in options.workloads:
        workload = replace(WORKLOADS[name], pods=PODS)
        met &= kept(workload, KUBE) >= TARGET
        kept(workload, BERTH)  # Its Bindings call no webhook, but the server must find that out.
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
