"""Given one kubeconfig, kubectl and Berth must be the same user to the API server."""

import asyncio
import base64
import json
import socket
import socketserver
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.writes.connection import WriteConnection
from tests.support import kubectl
from tests.support.cluster import Cluster

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
EXEC_V1 = "client.authentication.k8s.io/v1"
PEM = serialization.Encoding.PEM


def certify(folder, name, signer=None, authority=False):
    """Write NAME.crt and NAME.key, and return the pair."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer, issuer_key = (signer[0].subject, signer[1]) if signer else (subject, key)
    validity = now - timedelta(hours=1), now + timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), *validity
        )
        .add_extension(x509.BasicConstraints(authority, None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(issuer_key, hashes.SHA256())
    )
    (folder / f"{name}.crt").write_bytes(certificate.public_bytes(PEM))
    private = key.private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / f"{name}.key").write_bytes(private)
    return certificate, key


def id_token(seconds):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + seconds}).encode())
    return f"e30.{claims.decode().rstrip('=')}.c2ln"


VALID_ID_TOKEN = id_token(24 * 3600)


class ClusterWithUsers(Cluster):
    def _write_credentials(self):
        super()._write_credentials()
        with (self.directory / "tokens.csv").open("a") as tokens:
            tokens.write(f"second-token,second,2\n{VALID_ID_TOKEN},from-oidc,3\n")
        root = certify(self.directory, "root", authority=True)
        certify(self.directory, "client", root)
        certify(self.directory, "chained", certify(self.directory, "intermediate", root, True))
        (self.directory / "second.token").write_text("second-token\n")


@pytest.fixture(scope="module")
def full_cluster():
    flags = ["--client-ca-file=root.crt", "--tls-sni-cert-key=chained.crt,chained.key"]
    with ClusterWithUsers(flags) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def tunnel(full_cluster):
    """An HTTP proxy that leads to this API server, whatever it is asked for."""

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            server.used = self.request.recv(1 << 16).startswith(b"CONNECT")
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", full_cluster.port)) as inner:
                threading.Thread(target=copy, args=(inner, self.request), daemon=True).start()
                copy(self.request, inner)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads, server.address = True, f"127.0.0.1:{server.server_address[1]}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def compare(full_cluster, tunnel, monkeypatch):
    """`compare(user, cluster)` gives what each made of it: a user and a route, or an error."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        for spelling in (name, name.upper()):
            monkeypatch.delenv(spelling, raising=False)

    def by_kubectl(path):
        done = kubectl(path, "auth", "whoami", "-o", "json", check=False, input="")
        return done.stderr if done.returncode else json.loads(done.stdout)["status"]["userInfo"]

    async def by_berth(path):
        try:
            async with Client(Credentials(path)) as client:
                read = await client.call("POST", WHO_AM_I, {})
                connection = WriteConnection(client, lambda: True)
                written = await connection.send("POST", WHO_AM_I, b"{}")
                connection.close()
        except BerthError as error:
            return str(error)
        assert json.loads(written.body)["status"] == json.loads(read)["status"]
        return json.loads(read)["status"]["userInfo"]

    def compare(user, cluster=()):
        server = {
            "server": full_cluster.url,
            "certificate-authority": "apiserver.crt",
            **dict(cluster),
        }
        content = {
            "clusters": [{"name": "c", "cluster": server}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        path = full_cluster.directory / "compared.kubeconfig"
        path.write_text(yaml.safe_dump(content).replace("ADMIN", full_cluster.token))
        outcomes = []
        for ask in (by_kubectl, lambda path: asyncio.run(by_berth(path))):
            tunnel.used = False
            outcomes.append((ask(path), tunnel.used))
        return outcomes

    return compare


def plugin(status, **fields):
    """`status` is a Python expression. In it, INFO is what the plugin was told."""
    code = (
        "import json, os; INFO = json.loads(os.environ['KUBERNETES_EXEC_INFO']); "
        f"print(json.dumps(dict(apiVersion='{EXEC_V1}', kind='ExecCredential', status={status})))"
    )
    command = {"command": sys.executable, "args": ["-c", code], "interactiveMode": "Never"}
    return {"exec": {"apiVersion": EXEC_V1, **command, **fields}}


def oidc(token):
    settings = {"idp-issuer-url": "https://127.0.0.1:1", "client-id": "c", "id-token": token}
    return {"auth-provider": {"name": "oidc", "config": settings}}


ADMIN = {"token": "ADMIN"}
CERTIFICATE = {"client-certificate": "client.crt", "client-key": "client.key"}
EXTRA = {"scopes": ["a", "b"], "example.com/team": ["ml"]}
SECOND = "dict(token='second-token')"

ACCEPTED = {
    "token": ("admin", ADMIN, {}),
    "token file": ("second", {"tokenFile": "second.token"}, {}),
    "token and token file": ("second", ADMIN | {"tokenFile": "second.token"}, {}),
    "certificate": ("client", CERTIFICATE, {}),
    "as": ("nobody", ADMIN | {"as": "nobody"}, {}),
    "as, whole": (
        "é",
        ADMIN | {"as": "é", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": EXTRA},
        {},
    ),
    "oidc": ("from-oidc", oidc(VALID_ID_TOKEN), {}),
    "exec": ("second", plugin("dict(token='second-token', expirationTimestamp=None)"), {}),
    "exec with env": (
        "second",
        plugin("dict(token=os.environ['T'])", env=[{"name": "T", "value": "second-token"}]),
        {},
    ),
    "exec in the caller's folder": (
        "second",
        plugin(f"os.path.exists('pyproject.toml') and {SECOND}"),
        {},
    ),
    "exec with no terminal": (
        "second",
        plugin(f"not INFO['spec']['interactive'] and {SECOND}", interactiveMode="IfAvailable"),
        {},
    ),
    "exec with the cluster": (
        "second",
        plugin(
            "(c := INFO['spec']['cluster'])['certificate-authority-data'] and c['config']",
            provideClusterInfo=True,
        ),
        {
            "extensions": [
                {
                    "name": "client.authentication.k8s.io/exec",
                    "extension": {"token": "second-token"},
                }
            ]
        },
    ),
    "token before exec": ("admin", ADMIN | plugin("1 / 0"), {}),
    "certificate before exec": ("client", CERTIFICATE | plugin("1 / 0"), {}),
    "intermediate authority": (
        "admin",
        ADMIN,
        {"certificate-authority": "intermediate.crt", "tls-server-name": "chained"},
    ),
    "insecure": ("admin", ADMIN, {"certificate-authority": None, "insecure-skip-tls-verify": True}),
}
REFUSED = {
    "as without the right": ("cannot impersonate", {"token": "second-token", "as": "admin"}, {}),
    "as-groups alone": ("without `as`", ADMIN | {"as-groups": ["x"]}, {}),
    "as with a line break": ("control character", ADMIN | {"as": "a\r\nX: y"}, {}),
    "token and password": (
        "both a token and a password",
        ADMIN | {"username": "a", "password": "b"},
        {},
    ),
    "certificate without key": ("no key", {"client-certificate": "client.crt"}, {}),
    "another certificate's key": ("not a PEM pair", CERTIFICATE | {"client-key": "root.key"}, {}),
    "missing token file": ("No such file", {"tokenFile": "missing"}, {}),
    "expired oidc": ("run kubectl once", oidc(id_token(-60)), {}),
    "gcp": ("use an exec plugin", {"auth-provider": {"name": "gcp"}}, {}),
    "exec fails": ("ZeroDivisionError", plugin("1 / 0"), {}),
    "exec gives nothing": ("neither a token nor", plugin("{}"), {}),
    "exec is missing": (
        "install it so",
        plugin("{}", command="./missing", installHint="install it so"),
        {},
    ),
    "exec needs a terminal": ("needs a terminal", plugin(SECOND, interactiveMode="Always"), {}),
    "exec with no mode": ("no interactiveMode", plugin(SECOND, interactiveMode=None), {}),
    "another authority": (
        "certificate verify failed",
        ADMIN,
        {"certificate-authority": "root.crt"},
    ),
    "authority and insecure": (
        "insecure-skip-tls-verify",
        ADMIN,
        {"insecure-skip-tls-verify": True},
    ),
}


@pytest.mark.parametrize(("name", "user", "cluster_"), ACCEPTED.values(), ids=ACCEPTED)
def test_both_are_the_same_user(compare, name, user, cluster_):
    theirs, ours = compare(user, cluster_)
    assert ours == theirs
    assert ours[0]["username"] == name


@pytest.mark.parametrize(("cause", "user", "cluster_"), REFUSED.values(), ids=REFUSED)
def test_both_refuse_and_berth_says_why_in_one_line(compare, cause, user, cluster_):
    (theirs, _), (ours, _) = compare(user, cluster_)
    assert isinstance(theirs, str)
    assert cause in ours and ours.isprintable()


def test_a_certificate_inline_or_from_an_exec_plugin(compare, full_cluster):
    pem = [(full_cluster.directory / f"client.{end}").read_text() for end in ("crt", "key")]
    inline = [base64.b64encode(each.encode()).decode() for each in pem]
    for user in (
        dict(zip(("client-certificate-data", "client-key-data"), inline, strict=True)),
        plugin(f"dict(clientCertificateData={pem[0]!r}, clientKeyData={pem[1]!r})"),
    ):
        theirs, ours = compare(user)
        assert (ours, ours[0]["username"]) == (theirs, "client")


@pytest.mark.parametrize(
    ("variables", "proxy_url", "proxied"),
    [
        ({"HTTPS_PROXY": "http://{proxy}"}, None, True),
        ({"https_proxy": "{proxy}"}, None, True),
        ({"ALL_PROXY": "http://{proxy}", "HTTP_PROXY": "http://{proxy}"}, None, False),
        ({"HTTPS_PROXY": "http://{proxy}", "NO_PROXY": "0.0.0.0/8"}, None, False),
        ({"HTTPS_PROXY": "http://{proxy}", "no_proxy": "other, 0.0.0.0:{port}"}, None, False),
        ({"HTTPS_PROXY": "http://{proxy}", "NO_PROXY": "0.0.0.0:1"}, None, True),
        ({"HTTPS_PROXY": "http://{proxy}", "NO_PROXY": "*"}, None, False),
        ({"HTTPS_PROXY": "http://{proxy}", "NO_PROXY": "*"}, "http://{proxy}", True),
    ],
)
def test_both_take_the_same_route(
    compare, full_cluster, tunnel, monkeypatch, variables, proxy_url, proxied
):
    values = {"proxy": tunnel.address, "port": full_cluster.port}
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(**values))
    # Go never proxies a loopback address. This one is not called so, and yet leads to loopback.
    cluster = {"server": f"https://0.0.0.0:{full_cluster.port}", "tls-server-name": "kubernetes"}
    theirs, ours = compare(ADMIN, cluster | {"proxy-url": proxy_url and proxy_url.format(**values)})
    assert (ours, ours[0]["username"], ours[1]) == (theirs, "admin", proxied)


def test_a_socks_proxy_is_refused_in_one_line(compare, tunnel):
    _, (ours, _) = compare(ADMIN, {"proxy-url": f"socks5://{tunnel.address}"})
    assert ours.endswith("SOCKS is not supported")
