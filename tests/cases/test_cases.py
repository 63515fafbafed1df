"""Every case gives its stated outcome through `berth run` on a real API server."""

import functools
import itertools
from pathlib import Path

import pytest
import yaml

from tests.parity import objects
from tests.support import eventually
from tests.support.scheduler import Scheduler

CASES = sorted(Path(__file__).parent.glob("*.yaml"))


def expected(item, what):
    return item["metadata"].get("annotations", {}).get(f"expect/{what}", "")


def names(text):
    return set(text.replace(",", " ").split())


def staying(api):
    pods = (pod["metadata"] for pod in api.list("pods"))
    return {pod["name"] for pod in pods if "deletionTimestamp" not in pod}


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_case(case, cluster, processes):
    api = cluster.api
    items = list(yaml.safe_load_all(case.read_text()))
    setting = list(
        itertools.takewhile(lambda i: not expected(i, "nodes") + expected(i, "message"), items)
    )
    pods = items[len(setting) :]
    assert pods
    objects.create_all(api, setting)
    Scheduler(processes, cluster.kubeconfig, "--no-leader-elect").synced()

    for pod in pods:
        name = pod["metadata"]["name"]
        before = staying(api)
        objects.create(api, pod)
        if message := expected(pod, "message"):
            condition = eventually(functools.partial(cluster.scheduled_condition, name))
            assert (condition["status"], condition.get("message")) == ("False", message), name
        else:
            node = eventually(functools.partial(cluster.node_of, name))
            assert node in names(expected(pod, "nodes")), name
        assert before - staying(api) == names(expected(pod, "victims")), name

    for pod in pods:
        assert bool(cluster.node_of(pod["metadata"]["name"])) == bool(expected(pod, "nodes"))
