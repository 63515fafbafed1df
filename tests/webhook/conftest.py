import pytest

from berth.sandbox.processes import Processes
from tests.support import eventually
from tests.support.builders import deployment
from tests.support.cluster import Cluster
from tests.support.webhook import Webhook, install_account


@pytest.fixture(scope="module")
def full_cluster():
    """Nodes have no kubelet here, and must not be tainted as unreachable."""
    with Cluster() as running:
        running.start_controller_manager("--controllers=*,-node-lifecycle-controller")
        yield running


@pytest.fixture(scope="module")
def webhook(full_cluster):
    """Under the account and the registration that ship, with the real controllers running."""
    api = full_cluster.api
    with Processes() as processes:
        running = Webhook(processes, f"--kubeconfig={install_account(full_cluster)}")
        running.wait_for_state()
        # A failed call must fail the test, not pass for silence.
        running.register(api, failurePolicy="Fail", timeoutSeconds=30)
        path = api.path("Deployment") + "?dryRun=All"
        eventually(lambda: api.send("POST", path, deployment("a", node="a")).headers.get("Warning"))
        yield running
        assert "Traceback" not in running.process.output()
        assert running.metric("check_errors_total") == 0
