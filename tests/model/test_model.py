from math import ceil
from random import Random

import pytest
from kubernetes.utils import parse_quantity

from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.quantity import thousandths
from berth_scheduler.model.wire import Unreadable
from tests.support.builders import pod


def test_quantities_agree_with_the_kubernetes_package():
    rng = Random(0)
    for _ in range(2000):
        number = rng.choice([str(rng.randrange(10**6)), f"{rng.random() * 100:.5f}", ".5"])
        text = number + rng.choice(["", *"numkMGTPE", "Ki", "Mi", "Gi", "Ei", "e3", "E-2"])
        assert thousandths(text) == ceil(parse_quantity(text) * 1000), text


@pytest.mark.parametrize("text", ["", "NaN", "1_000", "1K", "-1", "1e999999", "1 Gi", "\u0661"])
def test_what_kubernetes_refuses_is_no_quantity(text):
    with pytest.raises(Unreadable):
        thousandths(text)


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
