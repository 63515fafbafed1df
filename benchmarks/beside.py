"""How much of its rate kube-scheduler keeps while Berth rules on each of its Bindings."""

import argparse
import statistics
import sys

from benchmarks import stores
from benchmarks.race import race
from benchmarks.workloads import KUBE, KUBE_RULED, KUBE_WATCHED, WORKLOADS

TARGET = 0.85


def compare(workload, rounds):
    """The median ratio to kube-scheduler alone, by contender. Each round takes the other order."""
    data, names = stores.filled(workload.layers()), [KUBE, KUBE_RULED, KUBE_WATCHED]
    ratios = {name: [] for name in names[1:]}
    for _ in range(rounds):
        runs = {name: race(workload, name, data) for name in names}
        names.reverse()
        rates = {name: run["measures"]["pods_a_second"] for name, run in runs.items()}
        for name, run in runs.items():
            assert not run["problems"], run["problems"]
            server = run["measures"]["server_cpu_ms"]
            print(f"{workload.name}, {name}: {rates[name]:.0f} pods/s, {server:.2f} ms API server")
        for name, found in ratios.items():
            found.append(rates[name] / rates[KUBE])
    return {name: statistics.median(found) for name, found in ratios.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["basic", "mixed"])
    parser.add_argument("--rounds", type=int, default=3)
    options, met = parser.parse_args(), True
    for name in options.workloads:
        kept = compare(WORKLOADS[name], options.rounds)
        print(
            f"{name}: it keeps {kept[KUBE_RULED]:.0%} of its rate (target {TARGET:.0%}), "
            f"and {kept[KUBE_WATCHED]:.0%} beside a Berth that only watches",
            flush=True,
        )
        met &= kept[KUBE_RULED] >= TARGET
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
