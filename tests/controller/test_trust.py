"""The controller's upkeep of Secrets and registrations, against a real API server."""

import pytest

from berth.sandbox.processes import Processes
from tests.support import eventually
from tests.support.controller import start_controller
from tests.support.in_process import call_berth
from tests.support.manifests import NAMESPACE, apply_without_pods

REGISTRATION = ("ValidatingWebhookConfiguration", "berth")
SECRET = ("Secret", "berth-webhook-tls")


@pytest.fixture(scope="module")
def controller(bare_cluster):
    apply_without_pods(bare_cluster)
    with Processes() as processes:
        process = start_controller(processes, bare_cluster)
        yield process
        assert process.stop(grace=30) == 0, process.output()


@pytest.fixture
def api(bare_cluster, controller):
    yield bare_cluster.api
    print(controller.output())


def published_secret(api):
    data = api.get(*SECRET, NAMESPACE).get("data", {})
    bundle = api.get(*REGISTRATION)["webhooks"][0]["clientConfig"].get("caBundle")
    return bundle and bundle == data.get("ca.crt") and data


def test_a_lost_bundle_is_put_back_and_the_certificate_kept(api):
    before = eventually(lambda: published_secret(api))
    removal = [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]
    api.patch(*REGISTRATION, removal, how="json")
    assert eventually(lambda: published_secret(api)) == before


def test_emptying_the_secret_revokes_the_certificate(api):
    before = eventually(lambda: published_secret(api))
    api.patch(*SECRET, {"data": None}, NAMESPACE)
    after = eventually(lambda: published_secret(api))
    assert after["tls.key"] != before["tls.key"]
    assert before["ca.crt"][:200] not in after["ca.crt"]


def test_applying_again_keeps_the_certificate_and_the_bundle(bare_cluster, api):
    before = eventually(lambda: published_secret(api))
    apply_without_pods(bare_cluster)
    assert published_secret(api) == before


@pytest.mark.parametrize("hours", ["0", "nan", "1e99"])
def test_an_impossible_lifetime_is_refused(hours):
    done = call_berth("controller", f"--certificate-hours={hours}")
    assert (done.returncode, done.stderr[:26]) == (2, "berth: --certificate-hours")
