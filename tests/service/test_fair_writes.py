"""One namespace's trouble with its writes, or that of one kind of write, must stay its own."""

import pytest

from tests.support import builders, eventually
from tests.support.proxy import EVENTS

TENANT_BINDS = "^POST /api/v1/namespaces/default/.*/binding"
PODS = 200  # More than are in flight, and than are decided ahead.


@pytest.mark.parametrize("trouble", ["slow", 429, 500])
def test_another_namespace_is_bound_meanwhile(cluster, api, proxy, start, trouble):
    api.create(builders.node("n", pods=2 * PODS))
    api.create_all(builders.pod(f"p{index}") for index in range(PODS))
    if trouble == "slow":
        fault = proxy.hold(TENANT_BINDS)
    else:
        fault = proxy.refuse(TENANT_BINDS, trouble, retry_after=2 if trouble == 429 else None)
    start("--no-leader-elect", through=proxy.kubeconfig)
    eventually(lambda: fault.hits)
    api.create(builders.pod("other", namespace="kube-public"))
    eventually(lambda: api.list("events", "kube-public", fields="reason=Scheduled"))
    assert len(api.list("pods", "default", fields="spec.nodeName=")) == PODS
    fault.end()
    eventually(lambda: not api.list("pods", fields="spec.nodeName="))
    api.delete("pods")


def test_throttled_events_delay_no_bind(cluster, api, proxy, start):
    api.create(builders.node("n"))
    throttle = proxy.refuse(EVENTS, 429, retry_after=60)
    start("--no-leader-elect", through=proxy.kubeconfig)
    for index in range(3):
        api.create(builders.pod(f"p{index}"))
        eventually(lambda: cluster.node_of(f"p{index}") and throttle.hits, 30)  # noqa: B023
