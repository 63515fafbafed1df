"""Orders of events that a real API server gives only by chance."""

import json

import pytest

from berth.sandbox.allocations import Allocations
from tests.support.builders import node, pod


@pytest.fixture
def allocations():
    return Allocations(node_due=lambda _: None, pod_due=lambda _: None)


def bind(allocations, name, version, uid=None, **options):
    made = pod(name, node="a", **options) | {"status": {"phase": "Pending"}}
    made["metadata"] |= {"uid": uid or name, "resourceVersion": str(version)}
    allocations.observe(f"default/{name}", made)


def node_of(cpu):
    return json.dumps(node("a", cpu=cpu)).encode()


def verdicts(allocations):
    return [
        each.failure.reason if each.failure else each.granted and "admitted"
        for each in allocations.pods.values()
    ]


def test_a_node_that_may_be_stale_fails_no_pod_and_lets_none_pass_it(allocations):
    bind(allocations, "large", 1, cpu=8)
    bind(allocations, "small", 2, cpu=1)
    assert allocations.judge("a", node_of(4))
    assert verdicts(allocations) == [None, None]
    assert not allocations.judge("a", node_of(8), read_after=allocations.version)
    assert verdicts(allocations) == ["admitted", "OutOfcpu"]


def test_a_pod_that_was_bound_while_the_node_was_read_needs_another_read(allocations):
    bind(allocations, "before", 1, cpu=8)
    version = allocations.version
    bind(allocations, "during", 2, cpu=8)
    assert allocations.judge("a", node_of(4), read_after=version)
    assert verdicts(allocations) == ["OutOfcpu", None]


def test_a_relist_that_shows_a_new_pod_of_the_same_name_frees_the_old_ones_room(allocations):
    for version, cpu, verdict in (1, 4, "admitted"), (2, 5, "OutOfcpu"), (3, 4, "admitted"):
        bind(allocations, "web-0", version, uid=str(version), cpu=cpu)
        allocations.judge("a", node_of(4), read_after=version)
        assert verdicts(allocations) == [verdict]


def test_a_relist_that_shows_an_admitted_pod_as_pending_does_not_judge_it_again(allocations):
    bind(allocations, "web", 1, cpu=4)
    allocations.judge("a", node_of(4))
    bind(allocations, "web", 1, cpu=4)
    allocations.judge("a", node_of(2), read_after=1)
    assert verdicts(allocations) == ["admitted"]
