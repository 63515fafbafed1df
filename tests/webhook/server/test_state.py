"""What the webhook answers while it cannot trust its picture of the cluster."""

from tests.support import eventually
from tests.support.builders import deployment, namespace, node
from tests.support.proxy import Proxy
from tests.support.webhook import Webhook, with_port

ITEM = with_port(deployment("web", node="n1", replicas=2), False)
STATELESS = ["node-name", "host-port"]


def checks(webhook):
    return [text.rpartition(" [")[2][:-1] for text in webhook.judge(ITEM)["warnings"]]


def test_unsynced_then_current_then_stale(cluster, processes):
    cluster.api.create(namespace("strict", labels={"berth/node-name": "deny"}))
    with Proxy(cluster) as proxy:
        held = proxy.hold("GET /api/v1/pods")
        webhook = Webhook(processes, f"--kubeconfig={proxy.kubeconfig}")
        denied = deployment("web", node="n1", namespace="strict")
        eventually(lambda: not webhook.judge(denied)["allowed"])
        assert checks(webhook) == STATELESS

        held.end()
        webhook.wait_for_state()
        assert checks(webhook) == ["node-name", "node-missing", "host-port"]

        outage = proxy.refuse("GET /api/v1/nodes", 500)
        proxy.cut_watches()
        eventually(lambda: not webhook.metric("state_synced"))
        cluster.api.create(node("n1"))
        assert checks(webhook) == STATELESS
        assert not webhook.judge(denied)["allowed"]

        outage.end()
        webhook.wait_for_state()
        eventually(lambda: checks(webhook) == STATELESS)


def test_a_missing_permission_is_one_line_and_can_be_granted_later(cluster, processes):
    kubeconfig = cluster.service_account_kubeconfig("default", "late")
    webhook = Webhook(processes, f"--kubeconfig={kubeconfig}")
    eventually(lambda: "cannot list" in webhook.process.output())
    assert checks(webhook) == STATELESS

    grant = ("--clusterrole=cluster-admin", "--serviceaccount=default:late")
    cluster.kubectl("create", "clusterrolebinding", "late", *grant)
    webhook.wait_for_state()
    assert webhook.process.output().count("cannot list") == 1
    assert "Traceback" not in webhook.process.output()
