"""The checks' short cuts agree with placing pods one by one, and no review does harm."""

import json
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from berth_scheduler.config.defaults import default_profile
from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.workloads import Workload
from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.errors import BerthError
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.reviews import wire as reviews
from berth_scheduler.state.cluster import Cluster
from berth_webhook import checks, subject
from berth_webhook.context import CheckContext, Live
from berth_webhook.server.extra_objects import ExtraObjects
from berth_webhook.server.metrics import WebhookMetrics
from berth_webhook.server.reviewer import Reviewer
from tests.support.builders import HOSTNAME, ZONE, deployment, node, pod
from tests.support.webhook import anti_affinity, as_kind, review, with_port

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def build(*items):
    cluster = Cluster()
    for item in items:
        cluster.apply(Kind(item["kind"]), item)
    return cluster


def found(cluster, item):
    def fail(_, error):
        raise error

    return set(checks.run(CheckContext(subject.read(item), Admission(), Live(cluster), True), fail))


def placed(cluster, item, count):
    """How many of `count` replicas the scheduler places."""
    with cluster.trial():
        for done, replica in enumerate(map(read_pod, Workload(item).pods(range(count)))):
            where = attempt(default_profile(), replica, cluster, Random(0), may_preempt=False)
            if isinstance(where, Failure):
                return done
            cluster.assume(replica, where.name)
    return count


@quick
@given(*[st.integers(0, 8)] * 3, st.integers(1, 8), st.integers(1, 8))
def test_the_room_on_a_node_is_what_the_scheduler_finds(cpu, memory, taken, slots, replicas):
    requests = {"cpu": f"{cpu * 300}m", "memory": f"{memory}Gi"}
    cluster = build(node("n1", cpu=4, pods=slots), pod("other", node="n1", cpu=f"{taken * 400}m"))
    fit = placed(cluster, deployment("web", **requests), replicas)
    expected = set() if fit == replicas else {"replicas-fit" if fit else "node-full"}
    pinned = deployment("web", node="n1", replicas=replicas, **requests)
    assert found(cluster, pinned) == {"node-name"} | expected


@quick
@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", "c", "a", None]), st.booleans()), max_size=6),
    st.sampled_from([HOSTNAME, ZONE]),
    st.integers(1, 6),
    st.integers(0, 2),
)
def test_a_rollout_stalls_when_no_pod_fits_beside_those_kept(nodes, key, replicas, unavailable):
    cluster = build(
        *(node(f"n{i}", zone=zone, unschedulable=shut) for i, (zone, shut) in enumerate(nodes))
    )
    item = deployment("web", replicas=replicas, affinity=anti_affinity(topologyKey=key))
    item["spec"]["strategy"] = {"rollingUpdate": {"maxUnavailable": unavailable}}
    kept = max(replicas - unavailable, 0)
    stalls = 0 < placed(cluster, item, kept + 1) <= kept
    assert found(cluster, item) == ({"rollout-stall"} if stalls else set())


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


@settings(quick, max_examples=600)
@given(st.data())
def test_a_mangled_review_is_answered_or_refused_and_leaves_state_alone(data):
    cluster = build(node("n1"), pod("web-1", node="n1", cpu=1, labels={"app": "web"}))
    before = dict(cluster.pods)
    kind = data.draw(st.sampled_from(["Deployment", "CronJob", "ReplicationController"]))
    pin = data.draw(st.sampled_from(["n1", None]))
    item = with_port(deployment("web", node=pin, cpu=1, affinity=anti_affinity()), True)
    body = review(as_kind(kind, item), operation="UPDATE", oldObject=as_kind(kind, item))
    *parents, last = data.draw(st.sampled_from(list(paths(body))[1:]))
    holder = body
    for key in parents:
        holder = holder[key]
    holder[last] = data.draw(st.sampled_from([None, "", "x\n", -1, 2**70, 1.5, True, [], [1], {}]))

    judge = Reviewer(ExtraObjects(), lambda: Live(cluster), WebhookMetrics(checks.WEBHOOK_IDS))
    try:
        warnings = judge.answer(reviews.decode(json.dumps(body).encode())).warnings
    except BerthError:
        warnings = ()
    assert all(warning.isprintable() for warning in warnings)
    assert dict(cluster.pods) == before
    assert cluster.nodes.requested("cpu").tolist() == [1000]
