"""Plugins in `berth run`, against a real API server."""

import shlex

import pytest

from tests.support import eventually, run_berth
from tests.support.builders import node, pod
from tests.support.policies import save_listings
from tests.support.scheduler import Scheduler

PLUGINS = """
import sys
from pathlib import Path
import berth

def allowed():
    return Path(__file__).with_name("allowed.txt").read_text().split()

@berth.filter(refresh=allowed, refresh_seconds=0.1, stale_seconds=60)
def listed(pod, node, names):
    if pod.name == "quitter":
        sys.exit("goodbye")
    return node.name in names
"""


@pytest.mark.cluster
def test_the_first_plugin_of_the_docs_moves_a_pod_in_the_sandbox(tmp_path):
    save_listings("plugins.md", tmp_path)
    _, *start = shlex.split((tmp_path / "start.sh").read_text())
    # With its last node spot too, chance cannot explain where a database goes.
    script = (tmp_path / "try.sh").read_text()
    script += "kubectl label node node-6 lifecycle=spot\n"
    script += script.splitlines()[1].replace("run db", "run db2")
    script += "\nkubectl wait pod/db2 --for=condition=PodScheduled=false --timeout=60s"
    script += "\nkubectl get pod db2 -o jsonpath={.status.conditions[0].message}"
    shown = run_berth(*start, "--", "sh", "-ec", script, cwd=tmp_path, check=True).stdout
    assert "node-6" in next(line for line in shown.splitlines() if line.startswith("db "))
    assert "6 node(s) are spot instances" in shown


def test_outside_data_and_faults(cluster, processes, tmp_path):
    (tmp_path / "listed.py").write_text(PLUGINS)
    cluster.api.create_all([node("a"), node("b"), pod("patient")])
    scheduler = Scheduler(processes, cluster.kubeconfig, "--plugin", tmp_path / "listed.py")
    message = eventually(lambda: cluster.scheduled_condition("patient").get("message"))
    assert 'plugin "listed" has no fresh data: FileNotFoundError' in message

    cluster.api.create(pod("quitter"))
    (tmp_path / "allowed.txt").write_text("b")
    assert eventually(lambda: cluster.node_of("patient")) == "b"
    eventually(lambda: cluster.scheduled_condition("quitter").get("reason") == "SchedulerError")
    assert '"listed": SystemExit: goodbye' in cluster.scheduled_condition("quitter")["message"]
    assert scheduler.stop() == 0
