"""The life of a Helm release, in a namespace of the user's choice."""

import pytest

from tests.e2e.clusters import Installed, explaining_failure
from tests.node import RealNode
from tests.node.installation import inventory, pods, secret
from tests.support import builders, eventually
from tests.support.manifests import CHART, DEPLOY, HELM_3, HELM_4, helm

pytestmark = [pytest.mark.long, pytest.mark.cluster]

NAMESPACE = "scheduling"


@pytest.fixture(scope="module")
def node():
    with RealNode(berth_image=True) as running:
        running.kubectl("label", "node", running.name, "lifecycle=spot")
        yield running


def kept(node):
    """What the controller wrote, and the versions that would show it being written again."""
    names = ("berth-tokens", "berth-scheduler-tls", "berth-webhook-tls")
    kinds = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
    return [secret(node, name, NAMESPACE)["data"] for name in names] + [
        (each["metadata"]["generation"], each["webhooks"])
        for kind in kinds
        for each in node.api.list(kind)
    ]


# Helm 3 patches objects from the client, and Helm 4 applies them on the server.
@pytest.mark.parametrize("version", [HELM_3, HELM_4])
def test_a_release_starts_in_shadow_is_upgraded_and_leaves_nothing(node, version):
    def run(*args):
        where = (f"--kubeconfig={node.kubeconfig}", f"--namespace={NAMESPACE}")
        with explaining_failure(node):
            helm(*args, *where, "--wait", version=version)

    before, cluster = inventory(node), Installed(node.kubeconfig, NAMESPACE)
    run("install", "berth", CHART, "--create-namespace", "--set=shadow=true")
    assert len(pods(node, namespace=NAMESPACE)) == 1
    node.api.create(builders.pod("judged", scheduler=None))
    eventually(lambda: cluster.total("shadow", "berth_shadow_binds_total", verdict="best") == 1)

    run("upgrade", "berth", CHART, "--set=shadow=false")
    eventually(lambda: cluster.warns() and cluster.rules())
    node.api.create(builders.pod("web"))
    eventually(lambda: node.node_of("web"))

    written = kept(node)
    plugin = f"--set-file=plugins.no_spot={DEPLOY / 'plugins/plugins.py'}"
    run("upgrade", "berth", CHART, plugin, "--set=scheduler.replicas=1")
    assert kept(node) == written
    eventually(lambda: len(pods(node, namespace=NAMESPACE)) == 4, 120)
    node.api.create(builders.pod("database", labels={"tier": "db"}))
    eventually(lambda: "spot instances" in node.scheduled_condition("database").get("message", ""))
    eventually(lambda: cluster.warns() and cluster.rules())
    node.kubectl("delete", "pods", "--all")

    run("uninstall", "berth")
    # Helm never deletes a release's namespace. The scheduler made the Lease itself.
    left = {
        ("Namespace", "<none>", NAMESPACE),
        ("ConfigMap", NAMESPACE, "kube-root-ca.crt"),
        ("ServiceAccount", NAMESPACE, "default"),
        ("Lease", NAMESPACE, "berth"),
    }
    eventually(lambda: inventory(node) - before <= left, 120, interval=1)
    node.kubectl("delete", "namespace", NAMESPACE)
    assert inventory(node) - before == set()
