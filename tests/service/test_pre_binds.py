"""Users' pre-bind steps: the rule, and then `berth run` against a real API server."""

import pytest

from berth_scheduler.engine.pre_binds import pre_binds_ready
from berth_scheduler.framework.contract import PluginError, PreBind
from tests.support import eventually
from tests.support.builders import node, pod

PLUGINS = """
from pathlib import Path
import berth

def step(pod, name):
    "The pod's label of this name is the timeout, and a file of the pod's and this name ends it."
    if name in pod.labels:
        flag = Path(__file__).with_name(f"{pod.name}.{name}")
        return berth.PreBind([], lambda nodes: flag.exists(), float(pod.labels[name]))

class Licence(berth.Plugin):
    def pre_bind(self, pod, node, nodes):
        return step(pod, "licence")

class Network(berth.Plugin):
    def pre_bind(self, pod, node, nodes):
        return step(pod, "network")
"""


def step(timeout, ready=False):
    return PreBind([], lambda nodes: ready, timeout)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"VolumeBinding": step(5)}, '"VolumeBinding": binding volumes: context deadline exceeded'),
        ({"VolumeBinding": step(600), "Mine": step(2.5)}, '"Mine": not ready within 2.5 s'),
        ({"A": step(5), "B": step(3), "C": step(1, True)}, '"B": not ready within 3 s'),
        ({"A": PreBind([], lambda nodes: {}["x"], 600)}, "\"A\": KeyError: 'x'"),
    ],
)
def test_the_step_that_fails_is_named(steps, message):
    with pytest.raises(PluginError) as raised:
        pre_binds_ready(steps, None, waited=10)
    assert str(raised.value) == f"running PreBind plugin {message}"


def test_a_step_is_not_ready_before_its_writes_are_stored():
    steps = {"A": step(5, True)}
    assert pre_binds_ready(steps, None, waited=1)
    assert not pre_binds_ready(steps, None, waited=1, unwritten={"A"})
    with pytest.raises(PluginError, match="within 5 s"):
        pre_binds_ready(steps, None, waited=6, unwritten={"A"})


def test_each_step_has_its_own_timeout(cluster, api, start, tmp_path):
    (tmp_path / "steps.py").write_text(PLUGINS)
    (tmp_path / "two-steps.licence").touch()
    api.create(node("n1"))
    start("--plugin", tmp_path / "steps.py")
    # These two are placed first, so they have waited longer than those that time out.
    api.create(pod("one-step", labels={"network": "600"}))
    api.create(pod("two-steps", labels={"licence": "0.1", "network": "600"}))
    api.create(pod("late", labels={"licence": "0.2"}))
    api.create(pod("second-is-late", labels={"licence": "600", "network": "0.3"}))

    def failure(name):
        condition = eventually(lambda: cluster.scheduled_condition(name))
        assert condition["reason"] == "SchedulerError"
        return condition["message"]

    assert failure("late") == 'running PreBind plugin "Licence": not ready within 0.2 s'
    assert failure("second-is-late") == 'running PreBind plugin "Network": not ready within 0.3 s'
    for name in ("one-step", "two-steps"):
        assert not cluster.node_of(name)
        assert not cluster.scheduled_condition(name)
        (tmp_path / f"{name}.network").touch()
    eventually(lambda: cluster.node_of("one-step") == cluster.node_of("two-steps") == "n1")
