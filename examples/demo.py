"""A short tour. Run it with `make demo`, or `berth sandbox -- python examples/demo.py`."""

import os
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path

METRICS = ("scheduler_schedule_attempts_total", "scheduler_pending_pods")


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def kubectl(*args: str) -> None:
    print("$", shlex.join(["kubectl", *args]), flush=True)
    subprocess.run(["kubectl", *args], check=True, stderr=subprocess.STDOUT)


def wait(*args: str) -> None:
    subprocess.run(
        ["kubectl", "wait", "--timeout=120s", *args], check=True, stdout=subprocess.DEVNULL
    )


def main(metrics_url: str) -> None:
    heading("A real API server, with simulated nodes")
    kubectl("get", "nodes", "--label-columns=topology.kubernetes.io/zone")

    heading("Apply the examples. The webhook warns about the one that sets nodeName")
    kubectl("apply", "-f", os.path.relpath(Path(__file__).parent))
    wait("--for=jsonpath={.status.readyReplicas}=6", "deployment/web")
    wait("--for=condition=Available", "deployment", "--all")
    wait("--for=condition=PodScheduled=False", "pod/too-big")

    heading("Where the pods went")
    columns = "POD:.metadata.name,PHASE:.status.phase,NODE:.spec.nodeName"
    kubectl("get", "pods", "-o", f"custom-columns={columns}")

    heading("Why one is Pending")
    kubectl("get", "pod", "too-big", "-o", r'jsonpath={.status.conditions[0].message}{"\n"}')

    heading("A few of the scheduler's metrics")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(metrics_url) as response:
        for line in response.read().decode().splitlines():
            if line.startswith(METRICS):
                print(line)


if __name__ == "__main__":
    # The variable also shows that kubectl points at a sandbox, and not at a cluster that matters.
    main(os.environ.get("BERTH_METRICS_URL") or sys.exit(__doc__))
