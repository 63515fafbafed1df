"""Helpers for tests. The fixtures that use them are in tests/conftest.py."""

import os
import subprocess
import time
import urllib.request

import psutil
from prometheus_client.parser import text_string_to_metric_families

from berth.sandbox.processes import BERTH, free_port
from berth.sandbox.programs import install, kubernetes_program

__all__ = [
    "eventually",
    "free_port",
    "has_ended",
    "install",
    "kubectl",
    "metric",
    "run_berth",
]


def eventually(check, timeout=60, interval=0.1):
    """Poll until `check` returns something true, and return that.

    A failed assertion or a refused connection inside `check` counts as "not yet".
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout} s"
            return result
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


def has_ended(process):
    """Whether a `psutil.Process` is over, even if nobody has collected its status yet."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _run(command, check, **options):
    options.setdefault("timeout", 300)
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_berth(*args, check=False, **options):
    """Run `berth ARGS` to its end. Options are those of `subprocess.run`."""
    return _run([*BERTH, *args], check, **options)


def kubectl(kubeconfig, *args, check=True, **options):
    flags = [f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent / 'kubectl-cache'}"]
    # kind runs on machines for which there is no control plane to download.
    program = "kubectl" if os.environ.get("BERTH_E2E") == "kind" else kubernetes_program("kubectl")
    return _run([program, *flags, *args], check, **options)


def metric(port, name, /, **labels):
    """The sum of the samples with this name and these labels, from a loopback /metrics."""
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
        lines = response.read().decode().splitlines()
    # Tests poll this, and parsing the whole page would take much of their CPU.
    wanted = "\n".join(line for line in lines if line.startswith(name))
    return sum(
        sample.value
        for family in text_string_to_metric_families(wanted)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )
