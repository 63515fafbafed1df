"""Fixtures over real control planes, and the marks and the order of the tests."""

import functools
import os

import pytest

from berth.sandbox.processes import Processes
from tests.support.cluster import NO_CONTROLLERS, Cluster, start_berth
from tests.support.proxy import Proxy
from tests.support.scheduler import Scheduler
from tests.support.shared_cluster import SharedCluster

# A test that uses a fixture of one of these names is marked `cluster`.
_CLUSTER_FIXTURES = {"bare_cluster", "cluster", "full_cluster", "live", "oracle"}

# Files go to the workers in order. These wait longest, so at the end they would wait alone.
_FIRST = [
    "tests/e2e/test_tutorial.py",
    "tests/chaos/test_chaos.py",
    "tests/commands/drain/test_against_kubectl.py",
    "tests/commands/rebalance/test_live.py",
    "tests/service/test_run.py",
    "tests/e2e/test_scenes.py",
    "tests/commands/explain/test_against_kube_scheduler.py",
    "tests/parity/test_parity.py",
    "tests/controller/test_operator.py",
    "tests/sandbox/test_simulator.py",
    "tests/service/test_gangs.py",
    "tests/kube/test_kube.py",
    "tests/service/test_leadership.py",
    "tests/deploy/test_dashboard.py",
    "tests/service/test_waiting.py",
    "tests/sandbox/test_command.py",
    "tests/webhook/server/test_admission.py",
    "tests/webhook/server/test_transport.py",
]

# Dozens of processes share the cores, so their spare threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("GOMAXPROCS", "1")
# Memory is cheaper here than collecting it, and no test's data has to survive a power cut.
os.environ.setdefault("GOGC", "300")
os.environ.setdefault("ETCD_UNSAFE_NO_FSYNC", "true")


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if _CLUSTER_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.cluster)
    rank = {path: index for index, path in enumerate(_FIRST)}
    items.sort(key=lambda item: rank.get(item.nodeid.partition("::")[0], len(rank)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Set the environment of a test and of all its fixtures, whatever their scope."""
    with pytest.MonkeyPatch.context() as patch:
        # No test may reach the clusters of whoever runs it.
        patch.setenv("KUBECONFIG", str(item.config.rootpath / "tests/no-kubeconfig"))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        if not item.get_closest_marker("cluster"):
            # A missing mark fails here, and not only where the programs have not been downloaded.
            patch.setenv("KUBEBUILDER_ASSETS", "/this test needs pytest.mark.cluster")
        return (yield)


@pytest.fixture(scope="session")
def _shared_cluster():
    with SharedCluster([NO_CONTROLLERS]) as shared:
        yield shared


@pytest.fixture(scope="module")
def bare_cluster(_shared_cluster):
    """etcd and an API server alone. Each module finds them as new, and may do what it likes."""
    with _shared_cluster.borrowed() as running:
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
