import asyncio
import json
import os
import sys

import pytest
import yaml

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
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
    return {"exec": {"apiVersion": api, "command": sys.executable, "args": ["-c", code]}}


def test_the_first_file_of_a_list_sets_the_context(tmp_path, monkeypatch):
    files = [tmp_path / "missing", *(write_config(tmp_path / n, name=n) for n in ("a", "b"))]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert (Credentials().namespace, Credentials().authorization()) == ("a", "Bearer token-a")
    assert Credentials(context="b").authorization() == "Bearer token-b"


def test_an_exec_plugin_runs_again_when_its_token_expires(tmp_path):
    token = tmp_path / "token"
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}

    def issue(value):
        status = {"token": value, "expirationTimestamp": "2020-01-01T00:00:00Z"}
        token.write_text(json.dumps({**answer, "status": status}))

    issue("first")
    user = plugin(f"print(open({str(token)!r}).read())")
    credentials = Credentials(write_config(tmp_path / "config", user=user))
    assert credentials.authorization() == "Bearer first"
    issue("second")
    assert credentials.authorization() == "Bearer second"


def test_a_failing_exec_plugin_is_named_as_the_cause(tmp_path):
    config = write_config(tmp_path / "config", user=plugin("raise SystemExit('please log in')"))
    with pytest.raises(BerthError, match="please log in"):
        Credentials(config)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("users: [token: s3cret: x", "invalid YAML at line 1"),
        ("clusters: []", "no current-context"),
        ("current-context: gone", 'no context "gone"'),
        ("", "is empty|no credentials"),
        ("just some words", "not a kubeconfig"),
    ],
)
def test_a_bad_kubeconfig_gives_one_line(tmp_path, content, cause):
    (tmp_path / "config").write_text(content)
    with pytest.raises(BerthError, match=cause) as raised:
        Credentials(tmp_path / "config")
    assert "\n" not in str(raised.value)
    assert "s3cret" not in str(raised.value)


def test_loopback_ignores_the_environments_proxy(tmp_path, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:2")
    monkeypatch.setenv("no_proxy", "inside.invalid")
    for host, proxy in [
        ("127.0.0.1", None),
        ("inside.invalid", None),
        ("outside.invalid", "http://127.0.0.1:2"),
    ]:
        config = write_config(tmp_path / "config", server=f"https://{host}:1")
        assert Credentials(config).proxy == proxy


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
