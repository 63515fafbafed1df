"""The controller's upkeep of Secrets and registrations, against a real API server."""

import signal
from base64 import b64decode, b64encode

import pytest
from cryptography import x509

from berth.sandbox.processes import Processes
from tests.support import builders, eventually
from tests.support.controller import start_controller
from tests.support.in_process import call_berth
from tests.support.manifests import NAMESPACE, apply, rendered, templated, without_pods

VALIDATING, MUTATING = "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"
REGISTRATIONS = {
    "webhook": {"/validate": (VALIDATING, "berth")},
    "scheduler": {
        "/validate": (VALIDATING, "berth-scheduler"),
        "/mutate": (MUTATING, "berth-scheduler"),
    },
}
each_server = pytest.mark.parametrize("server", REGISTRATIONS)


def target(api, registration):
    return api.get(*registration)["webhooks"][0]["clientConfig"]


def secret(api, name, namespace=NAMESPACE):
    return api.get("Secret", name, namespace).get("data", {})


def published_token(api, server, namespace=NAMESPACE):
    token = b64decode(secret(api, "berth-tokens", namespace).get(server, "")).decode("latin-1")
    for route, registration in REGISTRATIONS[server].items():
        assert target(api, registration)["service"].get("path") == f"{route}/{token}"
    return token


def published_certificate(api, server, namespace=NAMESPACE):
    data = secret(api, f"berth-{server}-tls", namespace)
    for registration in REGISTRATIONS[server].values():
        assert target(api, registration).get("caBundle", "none") == data.get("ca.crt")
    return data


def published(api):
    return [
        check(api, server)
        for server in REGISTRATIONS
        for check in (published_token, published_certificate)
    ]


@pytest.fixture(scope="class")
def controller(bare_cluster):
    apply(bare_cluster, without_pods(rendered()))
    with Processes() as processes:
        process = start_controller(processes, bare_cluster)
        yield process
        assert process.stop(grace=30) == 0, process.output()


class TestAsInstalled:
    @pytest.fixture
    def api(self, bare_cluster, controller):
        eventually(lambda: published(bare_cluster.api))
        yield bare_cluster.api
        print(controller.output())

    def test_each_server_has_a_token_of_its_own_that_no_log_shows(self, api, controller):
        tokens = {published_token(api, server) for server in REGISTRATIONS}
        assert len(tokens) == 2
        eventually(lambda: f"updated the {MUTATING}" in controller.output())
        assert not [token for token in tokens if token in controller.output()]
        assert "WARNING" not in controller.output()

    def test_what_a_registration_loses_is_put_back(self, api):
        before = published(api)
        removal = [
            {"op": "remove", "path": f"/webhooks/0/clientConfig/{field}"}
            for field in ("caBundle", "service/path")
        ]
        for registrations in REGISTRATIONS.values():
            for registration in registrations.values():
                api.patch(*registration, removal, how="json")
        assert eventually(lambda: published(api)) == before

    @each_server
    def test_emptying_the_secret_revokes_the_certificate(self, api, server):
        before = published_certificate(api, server)
        api.patch("Secret", f"berth-{server}-tls", {"data": None}, NAMESPACE)
        after = eventually(lambda: published_certificate(api, server))
        assert after["tls.key"] != before["tls.key"]
        assert b64decode(before["ca.crt"]) not in b64decode(after["ca.crt"])

    def test_emptying_the_secret_revokes_the_tokens(self, api):
        before = published(api)
        api.patch("Secret", "berth-tokens", {"data": None}, NAMESPACE)
        after = eventually(lambda: published(api))
        assert [old == new for old, new in zip(before, after, strict=True)] == [False, True] * 2

    @pytest.mark.parametrize("damage", [b"short", b"\xff" * 40])
    def test_a_damaged_token_is_replaced_and_the_other_kept(self, api, damage):
        other = published_token(api, "scheduler")
        patch = {"data": {"webhook": b64encode(damage).decode()}}
        api.patch("Secret", "berth-tokens", patch, NAMESPACE)
        assert len(eventually(lambda: published_token(api, "webhook"))) >= 32
        assert published_token(api, "scheduler") == other

    def test_applying_again_changes_nothing(self, bare_cluster, api, controller):
        before = published(api)
        controller.send_signal(signal.SIGSTOP)  # Or else it would mend the damage.
        try:
            # The first server-side apply takes the fields over, and the second prunes them.
            for flags in ([], ["--server-side"], ["--server-side"]):
                apply(bare_cluster, without_pods(rendered()), *flags)
                assert published(api) == before
        finally:
            controller.send_signal(signal.SIGCONT)


def install_only(cluster, objects):
    for kind in (VALIDATING, MUTATING, "Secret"):
        cluster.api.delete(kind, namespace=NAMESPACE)
    apply(cluster, without_pods(objects))
    return cluster.api


def test_without_certificates_it_still_keeps_paths(bare_cluster, processes):
    objects = rendered()
    (webhook,) = (each for each in objects if each["metadata"]["name"] == "berth")
    webhook["webhooks"][0]["clientConfig"] = {"url": "https://[::1]:8443/validate"}
    api = install_only(bare_cluster, objects)
    start_controller(processes, bare_cluster, "--no-certificates")
    eventually(lambda: published_token(api, "scheduler"))
    token = b64decode(secret(api, "berth-tokens")["webhook"]).decode()
    assert target(api, (VALIDATING, "berth")) == {"url": f"https://[::1]:8443/validate/{token}"}
    assert secret(api, "berth-webhook-tls") == secret(api, "berth-scheduler-tls") == {}


@pytest.mark.parametrize("rights", ["all", "none"])
def test_a_webhook_with_no_token_keeps_its_path_with_no_warning(bare_cluster, processes, rights):
    absent = {"berth-scheduler", "berth-scheduler-tls", "berth-tokens"}
    objects = [each for each in rendered() if each["metadata"]["name"] not in absent]
    for each in objects:
        for hook in each.get("webhooks", ()):
            hook["clientConfig"]["service"]["path"] = "/validate"
        for rule in each.get("rules", ()):
            if rights == "none" and "resourceNames" in rule:
                rule["resourceNames"] = list({*rule["resourceNames"]} - absent) or ["nothing"]
    api = install_only(bare_cluster, objects)
    controller = start_controller(processes, bare_cluster)
    eventually(lambda: published_certificate(api, "webhook"))
    eventually(lambda: "mutatingwebhookconfigurations" in controller.output())
    assert target(api, (VALIDATING, "berth"))["service"]["path"] == "/validate"
    assert "WARNING" not in controller.output()


def test_a_missing_certificate_s_secret_is_named_and_spoils_nothing_else(bare_cluster, processes):
    objects = [each for each in rendered() if each["metadata"]["name"] != "berth-webhook-tls"]
    api = install_only(bare_cluster, objects)
    controller = start_controller(processes, bare_cluster)
    eventually(lambda: published_certificate(api, "scheduler"))
    (warning,) = (line for line in controller.output().splitlines() if "WARNING" in line)
    assert '"berth-webhook-tls" not found' in warning


def test_it_follows_the_chart_to_another_namespace(bare_cluster, processes):
    bare_cluster.api.create(builders.namespace("other"))
    api = install_only(bare_cluster, templated(namespace="other"))
    start_controller(processes, bare_cluster, namespace="other")
    for server, service in (("webhook", "berth-webhook"), ("scheduler", "berth-admission")):
        data = eventually(lambda server=server: published_certificate(api, server, "other"))
        assert published_token(api, server, "other")
        certificate = x509.load_pem_x509_certificate(b64decode(data["tls.crt"]))
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        assert [name.value for name in names] == [f"{service}.other.svc"]


@pytest.mark.parametrize("hours", ["0", "nan", "1e99"])
def test_an_impossible_lifetime_is_refused(hours):
    done = call_berth("controller", f"--certificate-hours={hours}")
    assert (done.returncode, done.stderr[:26]) == (2, "berth: --certificate-hours")
