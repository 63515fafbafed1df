"""`berth sandbox` as a user runs it."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import eventually, has_ended, kubectl, run_berth

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[2]
ONLY_NODE_2 = """
import berth

@berth.filter(reason="node(s) are not node-2")
def only_node_2(pod: berth.Pod, node: berth.Node) -> bool:
    return node.name == "node-2"
"""
PLACE_A_POD = """
kubectl run one --image=pause --overrides='{"spec": {"schedulerName": "berth"}}' &&
kubectl wait --for=condition=Ready pod/one --timeout=120s
"""


def test_the_demo_shows_placements_a_reason_a_warning_and_metrics():
    shown = run_berth("sandbox", "--", sys.executable, ROOT / "examples/demo.py", check=True).stdout
    assert len(re.findall(r"^web-\S+ +Running +node-\d", shown, re.MULTILINE)) == 6
    assert "0/6 nodes are available: 6 Insufficient cpu." in shown
    assert re.search(r"^Warning: .*pinned.*nodeName", shown, re.MULTILINE)
    assert re.search(r'^scheduler_schedule_attempts_total.*"scheduled"', shown, re.MULTILINE)


def test_it_takes_a_plugin_stays_on_loopback_and_leaves_nothing_after_ctrl_c(spawn_berth, tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text(ONLY_NODE_2)
    own_kubeconfig = tmp_path / "own"
    sandbox = spawn_berth("sandbox", "--plugin", plugin, env={"KUBECONFIG": str(own_kubeconfig)})
    sandbox.wait_until(lambda: "Ctrl-C" in sandbox.output())
    kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", sandbox.output())[1])

    kubectl(kubeconfig, "apply", "-f", ROOT / "examples/cache.yaml")
    nodes = ("get", "pods", "-o", "jsonpath={.items[*].spec.nodeName}")
    assert eventually(lambda: kubectl(kubeconfig, *nodes).stdout.split()) == ["node-2"]

    children = psutil.Process(sandbox.pid).children(recursive=True)
    sockets = [each for child in children for each in child.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert sandbox.stop(signal.SIGINT, grace=60) == 0
    assert all(map(has_ended, children))
    assert not kubeconfig.parent.exists()
    assert not own_kubeconfig.exists()


def test_a_missing_plugin_is_one_line(tmp_path):
    done = run_berth("sandbox", "--plugin", tmp_path / "absent.py")
    assert done.returncode == 2
    assert "absent.py" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_schedules_a_pod(source, tmp_path):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    run(sys.executable, "-m", "venv", "venv")
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("venv/bin/pip", "wheel", "--no-deps", ROOT)
        [requirement] = tmp_path.glob("*.whl")
    run("venv/bin/pip", "install", "--quiet", "--no-compile", requirement)
    # A user's own files may well have these names, and Python looks in their folder first.
    for name in "scheduler.py", "webhook.py":
        (tmp_path / name).write_text(f"raise SystemExit('Berth imported the local {name}')\n")
    run("venv/bin/berth", "sandbox", "--", "sh", "-c", PLACE_A_POD)
    run("venv/bin/python", "-m", "berth", "sandbox", "--", "sh", "-c", PLACE_A_POD)
    run("venv/bin/python", "-m", "berth", "lint", ROOT / "examples/web.yaml")
