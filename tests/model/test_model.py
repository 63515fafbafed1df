from contextlib import suppress
from math import ceil
from random import Random

import pytest
from kubernetes.utils import parse_quantity

from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.quantity import thousandths
from berth_scheduler.model.wire import Unreadable
from tests.support.builders import pod
from tests.support.world import REQUIRED, spread, term


def test_quantities_agree_with_the_kubernetes_package():
    rng = Random(0)
    for _ in range(2000):
        number = rng.choice([str(rng.randrange(10**6)), f"{rng.random() * 100:.5f}", ".5"])
        text = number + rng.choice(["", *"numkMGTPE", "Ki", "Mi", "Gi", "Ei", "e3", "E-2"])
        assert thousandths(text) == ceil(parse_quantity(text) * 1000), text


@pytest.mark.parametrize("text", ["", "NaN", "1_000", "1K", "-1", "1e", "1 Gi", "\u0661"])
def test_what_kubernetes_refuses_is_no_quantity(text):
    with pytest.raises(Unreadable):
        thousandths(text)


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("1e102", 10**103),
        ("1e2147483647", 10**103),
        ("9" * 10**6, 10**103),
        ("1e-999", 1),
        ("0e999", 0),
    ],
    ids=range(5),
)
def test_a_quantity_of_any_size_is_read_so_that_its_pod_closes_no_node(text, amount):
    assert thousandths(text) == amount


@pytest.mark.parametrize("seed", range(5))
def test_any_text_is_a_quantity_or_is_refused(seed):
    rng, read = Random(seed), 0
    pieces = ["", "0", "1", "9" * 50, "0" * 5000, ".", "e", "E", "-", "+", "Ki", "n", "308"]
    for _ in range(2000):
        with suppress(Unreadable):
            read += float(thousandths("".join(rng.choices(pieces, k=4)))) >= 0
    assert read > 100


def in_node_term(requirements):
    required = {"nodeSelectorTerms": [{"matchExpressions": requirements}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: required}}}


@pytest.mark.parametrize(
    ("limit", "fields"),
    [
        (512, lambda keys: {"node_selector": dict.fromkeys(keys, "v")}),
        (
            64,
            lambda keys: in_node_term(
                [{"key": k, "operator": "Gt", "values": ["1"]} for k in keys]
            ),
        ),
        (10_000, lambda keys: in_node_term([{"key": "k", "operator": "Exists"} for _ in keys[1:]])),
        (128, lambda keys: {"affinity": {"podAffinity": {REQUIRED: [term({}, k) for k in keys]}}}),
        (64, lambda keys: {"topology_spread_constraints": [spread({}, key) for key in keys]}),
        (128, lambda keys: {"resources": {f"example.com/{key}": 1 for key in keys}}),
        (1024, lambda keys: {"tolerations": [{"key": key} for key in keys]}),
    ],
)
def test_a_pod_beyond_a_limit_is_told_which_and_can_still_be_counted(limit, fields):
    keys = [f"k{index}" for index in range(limit + 1)]
    assert read_pod(pod("p", **fields(keys[:-1]))).spec.problem == ""
    spec = read_pod(pod("p", **fields(keys))).spec
    assert spec.problem.endswith(f"and the limit is {limit:,}") and not spec.opaque


def container(name, cpu, **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **fields}


SIDECAR = container("sidecar", "2", restartPolicy="Always")


@pytest.mark.parametrize(
    ("fields", "millicores"),
    [
        ({"init_containers": [container("init", "3")]}, 3000),
        ({"init_containers": [SIDECAR, container("init", "3")]}, 5000),
        ({"init_containers": [container("init", "4"), SIDECAR]}, 4000),
        ({"overhead": {"cpu": "250m"}}, 1250),
    ],
)
def test_effective_request(fields, millicores):
    assert read_pod(pod("p", cpu=1, **fields)).requests["cpu"] == millicores


@pytest.mark.parametrize(("reason", "millicores"), [("Deferred", 4000), ("Infeasible", 2000)])
def test_a_resize_holds_the_larger_amount_unless_it_cannot_happen(reason, millicores):
    status = {
        "containerStatuses": [container("main", "1", allocatedResources={"cpu": "2"})],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    assert read_pod({**pod("p", cpu=4, node="n"), "status": status}).requests["cpu"] == millicores


def test_siblings_share_a_template_despite_their_token_volumes():
    one, other = (
        read_pod(pod(name, node=name, volumes=[{"name": f"token-{name}", "projected": {}}]))
        for name in "ab"
    )
    assert one.template is other.template


def test_ephemeral_claims_are_named_after_each_pod():
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]
    pods = [read_pod(pod(name, volumes=volumes)) for name in "ab"]
    assert [p.template.claims[0].name for p in pods] == ["a-scratch", "b-scratch"]
