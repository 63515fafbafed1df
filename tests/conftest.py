"""Fixtures over real control planes. One of each kind runs at a time, for one test module."""

import functools

import pytest

from berth.sandbox.processes import Processes
from tests.support.cluster import NO_CONTROLLERS, Cluster, start_berth
from tests.support.proxy import Proxy
from tests.support.scheduler import Scheduler


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch, tmp_path_factory):
    """Keep every test away from the clusters of whoever runs it."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-kubeconfig"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture(scope="module")
def bare_cluster():
    """etcd and an API server alone, shared by a module."""
    with Cluster([NO_CONTROLLERS]) as running:
        yield running


@pytest.fixture
def cluster(bare_cluster):
    """The module's bare API server, wiped after each test."""
    yield bare_cluster
    bare_cluster.wipe()


@pytest.fixture
def api(cluster):
    return cluster.api


@pytest.fixture(scope="module")
def full_cluster():
    """An API server with default admission and all controllers, shared by a module.

    It has no scheduler and no nodes, and is not wiped between tests.
    """
    with Cluster() as running:
        running.start_controller_manager()
        yield running


@pytest.fixture
def processes():
    """Background processes that end with the test. Their output is shown if it fails."""
    with Processes() as group:
        yield group
        for log in sorted(group.directory.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text(errors='replace')[-8000:]}")


@pytest.fixture
def spawn_berth(processes):
    """`spawn_berth("run", "--kubeconfig", ...)` starts the command in the background."""
    return functools.partial(start_berth, processes)


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster) as running:
        yield running


@pytest.fixture
def start(cluster, processes, tmp_path):
    """`start(*flags, through=kubeconfig, config=text)` gives a `berth run` that has synced."""

    def start(*flags, through=cluster.kubeconfig, config=None):
        if config:
            (tmp_path / "config.yaml").write_text(config)
            flags += ("--config", tmp_path / "config.yaml")
        return Scheduler(processes, through, *flags).synced()

    return start
