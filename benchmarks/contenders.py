"""Starts each contender, and reads its meters."""

import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil
import urllib3

from benchmarks.workloads import BERTH, BINDER, COLUMN_PLUGIN, FUNCTION_PLUGIN, KUBE
from berth.sandbox.processes import PYTHON, Process, free_port
from berth.sandbox.sandbox import start_scheduler

_HERE = Path(__file__).parent
_BERTH_FLAGS = {
    BERTH: [],
    COLUMN_PLUGIN: [f"--plugin={_HERE / 'plugins/column.py'}"],
    FUNCTION_PLUGIN: [f"--plugin={_HERE / 'plugins/function.py'}"],
}


class Decisions(NamedTuple):
    count: float = 0
    seconds: float = 0


@dataclass
class Contender:
    process: Process
    metrics: urllib3.HTTPConnectionPool | None = None

    def decisions(self):
        """What `scheduling_algorithm_duration` has measured so far."""
        if not self.metrics:
            return Decisions()
        text = self.metrics.request("GET", "/metrics").data.decode()
        name = "scheduler_scheduling_algorithm_duration_seconds"
        return Decisions(*(_sum(text, f"{name}_{part}") for part in ("count", "sum")))

    def attempts(self):
        try:
            text = self.metrics.request("GET", "/metrics").data.decode()
        except urllib3.exceptions.HTTPError:
            return 0
        return _sum(text, "scheduler_schedule_attempts_total")

    def peak_mebibytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def _sum(text, name):
    return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))


def cpu_seconds(process):
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def settle(*processes, patience=60):
    """Wait until these processes have finished what they were doing."""
    deadline, used = time.monotonic() + patience, -1
    while time.monotonic() < deadline:
        before, used = used, sum(map(cpu_seconds, processes))
        if used - before < 0.06:
            return
        time.sleep(0.25)


def start_module(plane, module, *args):
    command = [*PYTHON, "-m", f"benchmarks.{module}", plane.kubeconfig, *args]
    return plane.processes.start(module, command, env={"PYTHONPATH": str(_HERE.parent)})


def start(name, plane, workload):
    if name == BINDER:
        return Contender(start_module(plane, "binder", workload.name, str(workload.nodes)))
    if name == KUBE:
        port = free_port()
        process = plane.start_kube_scheduler(
            f"--secure-port={port}",
            "--cert-dir=.",
            "--authorization-always-allow-paths=/metrics",
            config={"profiles": [{"schedulerName": "berth"}]},
        )
        authority = str(plane.directory / "kube-scheduler.crt")
        return Contender(process, _pool(f"https://127.0.0.1:{port}", ca_certs=authority))
    server = start_scheduler(plane, "--no-leader-elect", *_BERTH_FLAGS[name])
    return Contender(server.process, _pool(server.metrics_url))


def _pool(url, **options):
    return urllib3.connection_from_url(url, retries=False, timeout=60, **options)
