"""Seeded objects from a small vocabulary, so that they collide in every way."""

from berth_scheduler.model.pod import GANG_LABEL
from tests.support.builders import HOSTNAME, ZONE, node, pod, taint
from tests.support.world import PREFERRED, apart, near, spread, term

NODES = [f"n{i}" for i in range(6)]
PODS = [f"p{i}" for i in range(20)]


def random_node(rng, name=None):
    made = node(
        name or rng.choice(NODES),
        cpu=rng.choice([2, 4, 8]),
        zone=rng.choice(["a", "b", "c", None]),
        resources=rng.choice([None, {"example.com/gpu": 2}]),
        taints=rng.choice([None, None, [taint("x")], [taint("x", effect="PreferNoSchedule")]]),
        unschedulable=rng.random() < 0.1,
    )
    if rng.random() < 0.5:
        made["status"]["images"] = [{"names": ["app:1"], "sizeBytes": 500 * 2**20}]
    return made


def random_pod(rng, name=None, *, placed=False, gangs=False, priorities=(0, 0, 5, 10)):
    def app():
        return {"app": rng.choice("xyz")}

    key = rng.choice([HOSTNAME, ZONE])
    liking = {"podAffinity": {PREFERRED: [{"weight": 7, "podAffinityTerm": term(app(), key)}]}}
    made = pod(
        name or rng.choice(PODS),
        cpu=rng.choice([None, "500m", 1, 2, 3]),
        memory=rng.choice([None, "1Gi", "1Gi", "3333333333333333333"] if placed else [None, "1Gi"]),
        resources=rng.choice([None, None, {"example.com/gpu": 1}]),
        labels=app() | ({GANG_LABEL: "g"} if gangs and rng.random() < 0.3 else {}),
        node=rng.choice(NODES) if placed else None,
        priority=rng.choice(priorities),
        affinity=rng.choice([None, None, near(app(), key), apart(app(), key), liking]),
        topology_spread_constraints=rng.choice([None, [spread(app(), key, rng.random() < 0.6)]]),
        node_selector=rng.choice([None, None, None, {ZONE: "a"}]),
        tolerations=rng.choice([None, [{"operator": "Exists"}]]),
    )
    container = made["spec"]["containers"][0]
    container["image"] = "app:1"
    if rng.random() < 0.2:
        container["ports"] = [{"hostPort": 80}]
    if placed:
        day = PODS.index(made["metadata"]["name"]) + 1
        made["status"] = {"startTime": f"2026-01-{day:02}T00:00:00Z"}
        if rng.random() < 0.1:
            made["metadata"]["deletionTimestamp"] = "2026-02-01T00:00:00Z"
    return made
