"""`berth webhook` with no cluster: HTTP, TLS, and the checks that need no state."""

import http.client
import json
import signal
import socket
import ssl
import time

import pytest

from berth.sandbox.processes import Processes
from tests.support import eventually, run_berth
from tests.support.builders import deployment
from tests.support.webhook import Webhook, review

PINNED = deployment("web", node="n1")
MIB = 2**20


@pytest.fixture(scope="module")
def webhook():
    with Processes() as processes:
        yield Webhook(processes)


def test_a_pinned_template_is_admitted_with_a_warning(webhook):
    before = webhook.metric("findings_total", check="node-name")
    assert webhook.post(json=review(PINNED)).json() == {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {
            "uid": "1234",
            "allowed": True,
            "warnings": [
                "Deployment web: spec.template.spec.nodeName bypasses the scheduler; "
                "use nodeSelector or node affinity [node-name]"
            ],
        },
    }
    assert webhook.metric("findings_total", check="node-name") == before + 1
    assert webhook.metric("state_synced") == 0
    assert webhook.health("livez") == 200


def test_with_a_token_only_its_path_is_heard_and_the_token_can_be_replaced(processes, tmp_path):
    first, second, file = "a" * 32, "b" * 64, tmp_path / "token"
    file.write_bytes(f"\ufeff{first}\r\n".encode())
    guarded = Webhook(processes, f"--token-file={file}")

    def status(path):
        return guarded.post(path=path, json=review(PINNED)).status

    assert [status(f"/validate{rest}") for rest in ("", f"/{second}", "/%FF")] == [401] * 3
    assert guarded.metric("reviews_total", result="unauthorized") == 3
    assert guarded.metric("findings_total") == 0
    assert status(f"/validate/{first}") == 200
    file.write_text("")
    eventually(lambda: "still serving the previous token" in guarded.process.output())
    assert (status("/validate"), status(f"/validate/{first}")) == (401, 200)
    file.write_text(second)
    eventually(lambda: status(f"/validate/{second}") == 200)
    assert status(f"/validate/{first}") == 401


def test_a_name_cannot_break_the_line(webhook):
    (warning,) = webhook.judge(deployment("a\n\x1b[2J" + "b" * 5000, node="n1"))["warnings"]
    assert warning.isprintable()
    assert len(warning) < 400


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe",
        b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}',
        b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{}}',
        b'{"apiVersion":"v1","kind":"Pod","request":{"uid":"1"}}',
        b'{"request":{"uid":"1","object":{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}}}",
    ],
    ids=range(8),
)
def test_a_malformed_review_gets_400(webhook, body):
    response = webhook.post(body=body)
    assert response.status == 400
    assert response.data.startswith(b"not an AdmissionReview v1: ")


@pytest.mark.parametrize(
    "spec", [[], PINNED["spec"] | {"replicas": "3"}, {"template": {"spec": {"nodeName": 7}}}]
)
def test_a_malformed_object_gets_400(webhook, spec):
    response = webhook.post(json=review(PINNED | {"spec": spec}))
    assert response.status == 400
    assert response.data.startswith(b"spec")


def test_the_size_limit_is_7_mib(webhook):
    body = json.dumps(review(PINNED)).encode()
    assert webhook.post(body=body.ljust(7 * MIB)).status == 200
    assert webhook.post(body=body.ljust(7 * MIB + 1)).status == 413
    assert webhook.post(body=iter([b" " * MIB] * 8), chunked=True).status == 413
    assert webhook.metric("reviews_total", result="too_large") == 2


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_caller_that_expects_100_continue_is_answered(webhook, connection):
    body = json.dumps(review(PINNED))
    head = f"POST /validate HTTP/1.1\r\nhost: a\r\nconnection: {connection}\r\n"
    head += f"expect: 100-continue\r\ncontent-length: {len(body)}\r\n\r\n"
    tls = ssl.create_default_context(cadata=webhook.bundle.decode())
    plain = socket.create_connection(("127.0.0.1", webhook.port), 60)
    with tls.wrap_socket(plain, server_hostname="127.0.0.1") as stream:
        stream.sendall(head.encode())
        assert stream.recv(2**14).startswith(b"HTTP/1.1 100 ")
        stream.sendall(body.encode())
        with http.client.HTTPResponse(stream) as answer:
            answer.begin()
            assert json.load(answer)["response"]["warnings"]


def test_a_new_certificate_is_served_and_a_half_written_pair_is_not(processes):
    webhook = Webhook(processes)
    old, new = webhook.issued, webhook.successor
    expiry = "certificate_expiry_timestamp_seconds"
    assert webhook.metric(expiry) == pytest.approx(time.time() + 86400, abs=600)

    webhook.certificate_file.write_bytes(new.certificate)
    eventually(lambda: webhook.metric("certificate_reloads_total", result="failed"))
    assert webhook.post(old.authority, json=review(PINNED)).status == 200

    webhook.key_file.write_bytes(new.key)
    eventually(lambda: webhook.metric("certificate_reloads_total", result="loaded"))
    assert webhook.post(new.authority, json=review(PINNED)).status == 200
    assert webhook.metric(expiry) == pytest.approx(time.time() + 2 * 86400, abs=600)


def test_it_keeps_answering_while_it_drains(processes):
    slow, quick = (Webhook(processes, f"--drain-seconds={seconds}") for seconds in (300, 1))
    for webhook in slow, quick:
        webhook.process.send_signal(signal.SIGTERM)
    eventually(lambda: slow.health("readyz") == 503)
    assert slow.judge(PINNED)["warnings"]
    assert quick.process.wait(60) == 0
    assert slow.judge(PINNED)["warnings"]


def test_a_bad_start_gives_one_line(webhook, tmp_path):
    files = [f"--tls-cert={webhook.certificate_file}", f"--tls-key={webhook.key_file}"]
    for flags, cause in [
        ([f"--tls-key={tmp_path}/absent"], "No such file"),
        ([f"--tls-key={webhook.certificate_file}"], "unencrypted key"),
        ([f"--listen=127.0.0.1:{webhook.port}"], "cannot listen"),
        (["--listen=8443"], "HOST:PORT"),
    ]:
        done = run_berth("webhook", *files, *flags)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert cause in done.stderr
