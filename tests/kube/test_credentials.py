import asyncio
import json
import os
import random
import sys
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.proxies import proxy_for
from berth_scheduler.model.kinds import Kind


def write_config(path, *, name="one", server="https://127.0.0.1:1", user=None, cluster=None):
    content = {
        "clusters": [{"name": name, "cluster": {"server": server, **(cluster or {})}}],
        "users": [{"name": name, "user": user or {"token": f"token-{name}"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
        "current-context": name,
    }
    path.write_text(yaml.safe_dump(content))
    return path


def plugin(code):
    api = "client.authentication.k8s.io/v1"
    command = {"command": sys.executable, "args": ["-c", code]}
    return {"exec": {"apiVersion": api, "interactiveMode": "Never", **command}}


def authorization(credentials):
    return dict(credentials.headers()).get("Authorization")


def test_the_first_file_of_a_list_sets_the_context(tmp_path, monkeypatch):
    files = [tmp_path / "missing", *(write_config(tmp_path / n, name=n) for n in ("a", "b"))]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert (Credentials().namespace, authorization(Credentials())) == ("a", "Bearer token-a")
    assert authorization(Credentials(context="b")) == "Bearer token-b"


def test_an_exec_plugin_runs_again_near_expiry_and_may_fail_until_then(tmp_path):
    answer = tmp_path / "answer"

    def issue(token, seconds):
        expiry = datetime.now(UTC) + timedelta(seconds=seconds)
        status = {"token": token, "expirationTimestamp": expiry.isoformat()}
        answer.write_text(json.dumps({"apiVersion": user["exec"]["apiVersion"], "status": status}))

    user = plugin(f"print(open({str(answer)!r}).read())")
    issue("first", 60)
    config = write_config(tmp_path / "config", user=user)
    credentials = Credentials(config)
    answer.unlink()
    assert authorization(credentials) == "Bearer first"
    issue("second", 600)
    assert authorization(credentials) == "Bearer second"
    issue("expired", -1)
    assert authorization(credentials) == "Bearer second"
    credentials.reload()
    answer.unlink()
    with pytest.raises(BerthError, match="ended with status 1"):
        credentials.headers()


def test_a_token_file_is_read_again_and_may_be_missing_for_a_moment(tmp_path):
    token = tmp_path / "token"
    token.write_text("first\n")
    credentials = Credentials(write_config(tmp_path / "config", user={"tokenFile": "token"}))
    token.write_text("second\n")
    assert authorization(credentials) == "Bearer second"
    token.unlink()
    assert authorization(credentials) == "Bearer second"


def test_no_secret_is_sent_to_a_plain_http_server(tmp_path):
    config = write_config(tmp_path / "config", server="http://127.0.0.1:1")
    assert Credentials(config).headers() == []


@pytest.mark.parametrize("seed", range(10))
def test_no_error_shows_a_secret_however_the_file_is_mangled(tmp_path, seed):
    rng, refused = random.Random(seed), 0
    provider = {"name": "oidc", "config": {"refresh-token": "s3cret", "client-secret": "s3cret"}}
    users = [{"token": "s3cret"}, {"auth-provider": provider}, {"client-key-data": "s3cret"}]
    proxy = {"proxy-url": "http://me:s3cret@127.0.0.1:2"}
    for _ in range(30):
        path = write_config(tmp_path / "config", user=rng.choice(users), cluster=proxy)
        lines = path.read_text().splitlines()
        line = lines.pop(at := rng.randrange(len(lines)))
        edits = [
            line[2:],
            f"  {line}",
            line.replace(": ", ":"),
            line.replace(": ", ": ["),
            f"{line}: x",
        ]
        path.write_text(
            "\n".join([*lines[:at], *rng.sample(edits, rng.randint(0, 1)), *lines[at:]])
        )
        try:
            Credentials(path)
        except BerthError as error:
            refused += 1
            assert "s3cret" not in str(error) and str(error).isprintable()
    assert refused


def test_a_failing_exec_plugin_is_named_as_the_cause(tmp_path):
    config = write_config(tmp_path / "config", user=plugin("raise SystemExit('please log in')"))
    with pytest.raises(BerthError, match="please log in"):
        Credentials(config)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("users: [token: s3cret: x", "config:1: not valid YAML"),
        ("clusters: []", "no current-context"),
        ("current-context: gone", 'no context "gone"'),
        ("", "no current-context"),
        ("just some words", "not a kubeconfig"),
    ],
)
def test_a_bad_kubeconfig_gives_one_line(tmp_path, content, cause):
    (tmp_path / "config").write_text(content)
    with pytest.raises(BerthError, match=cause) as raised:
        Credentials(tmp_path / "config")
    assert "\n" not in str(raised.value)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("localhost", "", True),
        ("127.0.0.9", "", True),
        ("[::1]", "", True),
        ("api.inside.invalid", "inside.invalid", True),
        ("inside.invalid", " other.invalid , INSIDE.invalid", True),
        ("inside.invalid", ".inside.invalid", False),
        ("api.inside.invalid", "*.inside.invalid", True),
        ("not-inside.invalid", "inside.invalid", False),
        ("inside.invalid", "inside.invalid:443", True),
        ("inside.invalid:6443", "inside.invalid:443", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]", "2001:db8::1", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("192.0.2.1", "0.2.1,192.0.3.0/24,nonsense/,:443", False),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(server, no_proxy, direct):
    environment = {"HTTPS_PROXY": "127.0.0.1:2", "no_proxy": no_proxy}
    proxy = proxy_for(f"https://{server}", "", environment)
    assert proxy == (None if direct else "http://127.0.0.1:2")


def test_a_rotated_token_file_is_read_after_a_rejection(bare_cluster, tmp_path):
    (tmp_path / "token").write_text("revoked\n")
    config = write_config(
        tmp_path / "config",
        server=bare_cluster.url,
        user={"tokenFile": "token"},
        cluster={"certificate-authority": str(bare_cluster.ca_file)},
    )

    async def read_twice():
        async with Client(Credentials(config)) as client:
            with pytest.raises(BerthError, match="rejected the credentials"):
                await client.get(Kind.NAMESPACE.resource, "", "default")
            (tmp_path / "token").write_text(f"{bare_cluster.token}\n")
            return await client.get(Kind.NAMESPACE.resource, "", "default")

    assert json.loads(asyncio.run(read_twice()))["metadata"]["name"] == "default"
