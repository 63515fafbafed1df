"""Race Berth against kube-scheduler and against a binder that decides nothing.

Results are saved after every run, and Ctrl-C prints the table so far. A workload that is run again
replaces its earlier results; the others are kept.
"""

import argparse
import contextlib
import functools
import json
import os
import platform
import sys
import time
from pathlib import Path

from benchmarks import chart, stores, table
from benchmarks.race import race
from benchmarks.workloads import WORKLOADS
from berth_scheduler.errors import BerthError

_SHOWN = {
    "pods_a_second": "pods/s",
    "with_events": "with events",
    "p99_ms": "ms p99",
    "decision_ms": "ms deciding",
    "scheduler_cpu_ms": "ms CPU",
    "server_cpu_ms": "ms API server",
    "harness_cpu_ms": "ms harness",
    "peak_mib": "MiB",
}


def parse_arguments():
    contenders = sorted({name for each in WORKLOADS.values() for name in each.contenders})
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"Default: all of {', '.join(WORKLOADS)}")
    add("--rounds", type=int, help="Default: 3, or 1 for a workload that has no target")
    add("--first-round", type=int, default=1, help="Keep the rounds before this one")
    add("--only", nargs="+", choices=contenders, help="Keep the other contenders' results")
    add("--scale", type=float, default=1, help="Shrink every workload, to try the harness")
    add("--output", type=Path, default=Path("build/bench"), help="Default: %(default)s")
    add("--prepare", action="store_true", help=f"Only fill the cache in {stores.CACHE}")
    add("--report", action="store_true", help="Only print the saved results")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    return arguments


def schedule(workloads, arguments):
    """Round by round, so that an interrupted benchmark still has every row."""
    for round_ in range(arguments.first_round, (arguments.rounds or 3) + 1):
        for workload in workloads:
            if round_ == 1 or workload.has_target or arguments.rounds:
                names = [n for n in workload.contenders if n in (arguments.only or [n])]
                for name in names if round_ % 2 else reversed(names):
                    yield round_, workload, name


@functools.cache
def data_of(workload):
    return stores.filled(workload.layers())


def run_once(round_, workload, name):
    run = {"round": round_, "workload": workload.name, "contender": name}
    run |= {"nodes": workload.nodes, "pods": workload.pods}
    try:
        run |= race(workload, name, data_of(workload))
    except BerthError as error:
        run |= {"measures": {}, "phases": {}, "problems": [str(error)]}
    measures = run["measures"]
    shown = (f"{table.number(measures[key])} {_SHOWN[key]}" for key in _SHOWN if key in measures)
    phases = (f"{phase} {seconds:.1f}" for phase, seconds in run["phases"].items())
    print(f"{round_} {workload.name}, {name}: {', '.join(shown)}")
    print(f"    seconds: {', '.join(phases)}", flush=True)
    return run


def save(runs, folder):
    machine = {"platform": platform.platform(), "cores": os.cpu_count()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps({**machine, "runs": runs}, indent=1))
    (folder / "table.md").write_text(table.markdown(runs) + "\n")
    (folder / "chart.svg").write_text(chart.svg(runs))


def main():
    arguments = parse_arguments()
    workloads = [WORKLOADS[n].scaled(arguments.scale) for n in arguments.workloads or WORKLOADS]
    if arguments.prepare:
        for workload in workloads:
            data_of(workload)
        return 0

    folder = arguments.output
    if arguments.scale != 1:
        folder /= f"scale-{arguments.scale}"
    saved = folder / "results.json"
    runs = json.loads(saved.read_text())["runs"] if saved.exists() else []
    plan = [] if arguments.report else list(schedule(workloads, arguments))
    again = {(workload.name, name) for _, workload, name in plan}
    runs = [
        run
        for run in runs
        if (run["workload"], run["contender"]) not in again or run["round"] < arguments.first_round
    ]
    began = time.monotonic()
    with contextlib.suppress(KeyboardInterrupt):
        for step in plan:
            runs.append(run_once(*step))
            save(runs, folder)

    print(f"\n{table.markdown(runs)}\n\n{time.monotonic() - began:.0f} s. Results are in {folder}.")
    problems = [(run, problem) for run in runs for problem in run["problems"]]
    for run, problem in problems:
        print(f"INVALID: round {run['round']}, {run['workload']}, {run['contender']}: {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
