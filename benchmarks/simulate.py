"""Times `berth simulate` from start to exit, files included.

    python -m benchmarks.simulate [--nodes 5000] [--pods 50000] [--resident 0] [--html FILE]

The pods are Deployments of 50 replicas, in the five shapes of the mixed workload. `--resident` adds
that many running pods as `kubectl get pods -o yaml` prints them, and then no target applies.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks import shapes
from berth.sandbox.processes import BERTH
from tests.support import builders

TARGET_SECONDS = 15


class Dumper(yaml.CSafeDumper):
    """Like kubectl, quotes any text that could be read as a number."""

    def represent_scalar(self, tag, value, style=None):
        quoted = tag.endswith(":str") and value[:1].isdigit()
        return super().represent_scalar(tag, value, '"' if quoted else style)


def deployment(number, replicas):
    pod = shapes.mixed(number // 5 * 5 * shapes.GROUP + number % 5)
    made = builders.deployment(f"w{number}", replicas=replicas, labels=pod["metadata"]["labels"])
    made["spec"]["template"]["spec"] = pod["spec"]
    return made


def resident(index, nodes):
    pod = shapes.realistic(index)
    pod["metadata"] |= {"name": f"resident-{index}", "uid": f"uid-{index}"}
    pod["spec"] = pod["spec"] | {"nodeName": shapes.node_name(index % nodes)}
    return pod | {"status": {"phase": "Running"}}


def write_input(folder, nodes, pods, residents):
    with (folder / "cluster.yaml").open("w") as file:
        file.write("apiVersion: v1\nitems:\n")
        for index in range(nodes + residents):
            item = shapes.node(index) if index < nodes else resident(index - nodes, nodes)
            yaml.dump([json.loads(json.dumps(item))], file, Dumper)
        file.write("kind: List\n")
    sizes = [min(shapes.GROUP, pods - start) for start in range(0, pods, shapes.GROUP)]
    with (folder / "workloads.yaml").open("w") as file:
        yaml.dump_all(map(deployment, range(len(sizes)), sizes), file, Dumper)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000)
    parser.add_argument("--resident", type=int, default=0)
    parser.add_argument("--html", help="also write the page")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_input(Path(folder), options.nodes, options.pods, options.resident)
        megabytes = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
        command = [*BERTH, "simulate", "-f", folder, "-o", "json"]
        command += ["--html", options.html] if options.html else []
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
        seconds = time.monotonic() - started
    placed = json.loads(output)["placed"]
    peak = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    print(
        f"{placed:,} of {options.pods:,} pods on {options.nodes:,} nodes from {megabytes:.0f} MB: "
        f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), peak {peak} MiB"
    )
    if placed != options.pods or (seconds > TARGET_SECONDS and not options.resident):
        sys.exit(f"MISSED: every pod placed in under {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
