"""`berth run --shadow`."""

import random

from tests.support import builders, eventually
from tests.support.manifests import rendered
from tests.support.proxy import Proxy
from tests.support.scheduler import configuration
from tests.support.world import spread

BINDS = "berth_shadow_binds_total"


def verdicts(shadow):
    return [shadow.metric(BINDS, verdict=each) for each in ("best", "feasible", "refused")]


def test_it_grades_each_bind_with_the_right_to_read_and_nothing_else(cluster, api, start):
    cluster.kubectl(
        "create",
        "clusterrolebinding",
        "shadow",
        "--clusterrole=berth-reader",
        "--serviceaccount=default:shadow",
    )
    (role,) = (each for each in rendered() if each["metadata"]["name"] == "berth-reader")
    api.create(role)
    api.create_all(
        [
            builders.node("large", cpu=16),
            builders.node("small"),
            builders.node("closed", taints=[builders.taint("gpu")]),
        ]
    )
    with Proxy(cluster, cluster.service_account_token("default", "shadow")) as proxy:
        # A file borrowed from kube-scheduler takes nothing from it here.
        borrowed = configuration("profiles: [{schedulerName: default-scheduler}]")
        shadow = start("--shadow", through=proxy.kubeconfig, config=borrowed)
        api.create(builders.pod("waits", scheduler="default-scheduler"))
        api.create(builders.pod("pinned", node="closed"))
        for count, target in enumerate(("large", "small", "closed"), 1):
            api.create(builders.pod(f"to-{target}", cpu=1, scheduler="default-scheduler"))
            api.bind(f"to-{target}", target)
            eventually(lambda: verdicts(shadow) == [1] * count + [0] * (3 - count))  # noqa: B023
        assert shadow.stop() == 0
        assert proxy.seen("^(?!GET )|leases") == []
    warnings = [line for line in shadow.process.output().splitlines() if "WARNING" in line]
    assert len(warnings) == 1
    assert "default/to-closed to closed: node(s) had untolerated taint" in warnings[0]


def test_it_refuses_no_bind_of_the_real_kube_scheduler(cluster, api, start):
    rng = random.Random(1)
    api.create_all(
        builders.node(f"n{i}", cpu=rng.choice([4, 8]), zone="abc"[i % 3]) for i in range(12)
    )
    shadow = start("--shadow")
    kube_scheduler = cluster.start_kube_scheduler()
    try:
        for index in range(40):
            labels = {"app": rng.choice("abcd")}
            rule = rng.choice(
                [{}, {"topology_spread_constraints": [spread(labels, builders.ZONE)]}]
            )
            api.create(
                builders.pod(
                    f"p{index}", cpu=rng.choice(["300m", 1]), labels=labels, scheduler=None, **rule
                )
            )
            shadow.wait_for(BINDS, index + 1)
    finally:
        kube_scheduler.stop()
    assert verdicts(shadow) == [40, 0, 0]
