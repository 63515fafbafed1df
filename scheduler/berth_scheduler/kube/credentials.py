"""Finds credentials as kubectl and in-cluster clients do."""

import base64
import os
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.exec_plugin import ExecPlugin
from berth_scheduler.kube.kubeconfig import ChosenContext, ServerEntry, UserEntry, choose_context
from berth_scheduler.kube.proxies import proxy_for
from berth_scheduler.text import printable

Headers = list[tuple[str, str]]
"""Not a dict, since the groups of an impersonated user repeat one name."""

_POD_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _IdTokenClaims(msgspec.Struct):
    exp: float


class Credentials:
    """The server's address and our proof of identity. Every method may block."""

    server: str
    namespace: str
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self.reload()

    def reload(self) -> None:
        """Read everything again, and run an exec plugin even if its credential has not expired."""
        files = self._files()
        self.in_cluster = not files
        self._source = "service account"
        if files:
            self._source = f"kubeconfig {os.pathsep.join(map(str, files))}"
        with self._explained():
            chosen = choose_context(files, self._context) if files else _own_pod()
            server, user = chosen.server, chosen.user
            authority = _content(server.certificate_authority, server.certificate_authority_data)
            tls = _client_context(authority, verify=not server.insecure_skip_tls_verify)
            self.proxy = proxy_for(server.server, server.proxy_url, os.environ)
        # Keeping the name stops a later `kubectl config use-context` from switching clusters.
        self._context, self.namespace = chosen.name, chosen.namespace
        self.server, self.tls_server_name = (
            server.server.rstrip("/"),
            server.tls_server_name or None,
        )
        self._user, self._token = user, user.token
        self._plugin = ExecPlugin(user.exec, server, authority) if user.exec else None
        self._certificate = b""
        self._identify(tls)
        self.tls = tls

    def headers(self) -> Headers:
        """Those that say who we are. Rereads files, and reruns an exec plugin when that is due."""
        return self._identify(self.tls)

    def _identify(self, tls: ssl.SSLContext) -> Headers:
        headers = _impersonation(self._user)
        with self._explained():
            # Like kubectl, it sends no secret in the clear.
            if self.server.startswith("https://"):
                authorization, certificate = self._secrets()
                headers += [("Authorization", authorization)] if authorization else []
                if certificate != self._certificate:
                    _load_certificate(tls, certificate)
                    self._certificate = certificate
            for name, value in headers:
                if not value.isprintable():
                    raise BerthError(f"the value for {name} holds a control character")
        return headers

    def _secrets(self) -> tuple[str, bytes]:
        """The Authorization header, and the client certificate with its key, or empty ones."""
        user, certificate = self._user, b""
        if own := _content(user.client_certificate, user.client_certificate_data):
            certificate = own + b"\n" + _content(user.client_key, user.client_key_data)
        if user.token_file:
            # The file may be missing for a moment while it is replaced.
            with suppress(*((OSError,) if self._token else ())):
                self._token = Path(user.token_file).read_text().strip() or self._token
        if self._token:
            return f"Bearer {self._token}", certificate
        if user.username:
            pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
            return f"Basic {pair}", certificate
        if user.auth_provider:
            return (
                f"Bearer {_id_token(user.auth_provider.name, user.auth_provider.config)}",
                certificate,
            )
        if self._plugin and not certificate:
            status = self._plugin.status()
            if status.client_certificate_data:
                certificate = f"{status.client_certificate_data}\n{status.client_key_data}".encode()
            return f"Bearer {status.token}" if status.token else "", certificate
        return "", certificate

    def _files(self) -> list[Path]:
        if self._kubeconfig is not None:
            if not self._kubeconfig.expanduser().exists():
                raise BerthError(f"kubeconfig {self._kubeconfig} does not exist")
            return [self._kubeconfig.expanduser()]
        listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
        paths = [Path(entry).expanduser() for entry in listed.split(os.pathsep) if entry]
        files = [path for path in paths if path.exists() and path.stat().st_size]
        if not files and (self._context or "KUBERNETES_SERVICE_HOST" not in os.environ):
            raise BerthError(
                f"no credentials: there is no kubeconfig at {listed}; "
                "pass --kubeconfig, or start a local cluster with `berth sandbox`"
            )
        return files

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BerthError, OSError, ValueError) as error:
            raise BerthError(printable(f"cannot use {self._source}: {error}")) from None


def _own_pod() -> ChosenContext:
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException, load_incluster_config

    settings = Configuration()
    try:
        load_incluster_config(settings)
    except ConfigException as error:
        raise BerthError(str(error)) from None
    return ChosenContext(
        "",
        (_POD_FOLDER / "namespace").read_text().strip(),
        ServerEntry(settings.host, certificate_authority=settings.ssl_ca_cert),
        UserEntry(token_file=str(_POD_FOLDER / "token")),
    )


def _content(path: str, data: bytes) -> bytes:
    return Path(path).read_bytes() if path else data


def _client_context(authority: bytes, *, verify: bool) -> ssl.SSLContext:
    # Bundles often have comments between their certificates, in any language.
    tls = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
    # Strict checking, the default since Python 3.13, refuses many older clusters' CAs.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Go trusts every certificate in the bundle, an intermediate without its root too.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls


def _load_certificate(tls: ssl.SSLContext, pem: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file:  # OpenSSL takes a key only from a file.
        file.write(pem)
        file.flush()
        try:
            tls.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise BerthError("the client certificate and key are not a PEM pair") from None


def _impersonation(user: UserEntry) -> Headers:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers = [header for header in headers if header[1]]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return headers


def _id_token(provider: str, settings: dict[str, str]) -> str:
    """It is never refreshed: a provider may accept a refresh token once, and kubectl holds it."""
    if provider != "oidc":
        raise BerthError(f'auth-provider "{provider}" is not supported; use an exec plugin')
    token = settings.get("id-token", "")
    with suppress(ValueError, IndexError):
        claims = base64.urlsafe_b64decode(token.split(".")[1] + "==")
        if msgspec.json.decode(claims, type=_IdTokenClaims).exp > time.time():
            return token
    raise BerthError("its id-token is missing or has expired; run kubectl once to renew it")
