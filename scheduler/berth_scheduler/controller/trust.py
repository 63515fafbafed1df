"""Keeps what lets the API server and Berth's two admission servers trust each other.

The API server knows a server by its certificate, whose authorities are in `caBundle`. A server
knows the API server by a token in the path that it calls. Both are kept in Secrets, which the
servers mount.
"""

import asyncio
import logging
import secrets
from base64 import b64decode, b64encode
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import msgspec

from berth_scheduler.controller import certificates
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, Client
from berth_scheduler.model.resources import Resource
from berth_scheduler.reviews.token import TOKEN_FORM

log = logging.getLogger(__name__)

_Object = dict[str, Any]

_GROUP = "admissionregistration.k8s.io"
_VALIDATING = Resource("ValidatingWebhookConfiguration", "validatingwebhookconfigurations", _GROUP)
_MUTATING = Resource("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", _GROUP)
_ROUTES = {_VALIDATING: "/validate", _MUTATING: "/mutate"}
_SECRETS = Resource("Secret", "secrets")
# Apart from the certificates, since another tool may own their Secrets and drop unknown keys.
_TOKENS = "berth-tokens"
_DEFAULT_NAMESPACE = "berth-system"
# Renewals fall due with time, which no watch reports. A poll is only a few small reads.
_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class _AdmissionServer:
    name: str
    """Also the key of its token."""
    registration: str
    kinds: tuple[Resource, ...]
    certificate_secret: str


_SERVERS = (
    _AdmissionServer("webhook", "berth", (_VALIDATING,), "berth-webhook-tls"),
    _AdmissionServer(
        "scheduler", "berth-scheduler", (_VALIDATING, _MUTATING), "berth-scheduler-tls"
    ),
)


async def keep_trust(client: Client, lifetime: timedelta | None) -> None:
    """Run for ever. With no `lifetime`, leave certificates alone.

    Every write carries a resourceVersion, so two controllers can do no harm.
    """
    keepers = [_TrustKeeper(client, server, lifetime) for server in _SERVERS]
    while True:
        # In turn, because they write to one Secret.
        for keeper in keepers:
            await keeper.poll()
        await asyncio.sleep(_POLL_SECONDS)


class _TrustKeeper:
    def __init__(
        self, client: Client, server: _AdmissionServer, lifetime: timedelta | None
    ) -> None:
        self._client = client
        self._server = server
        self._lifetime = lifetime
        self._problem: str | None = None
        self._absent: set[str] = set()

    async def poll(self) -> None:
        try:
            await self._reconcile()
            self._problem = None
        except BerthError as error:
            if str(error) != self._problem:
                log.warning("cannot keep the %s's registration: %s", self._server.name, error)
            self._problem = str(error)

    async def _reconcile(self) -> None:
        name = self._server.registration
        found = {
            kind: registration
            for kind in self._server.kinds
            if (registration := await self._find(kind.path(name=name)))
        }
        wanted = deepcopy(found)
        targets = [
            (kind, webhook["clientConfig"])
            for kind, registration in wanted.items()
            for webhook in registration.get("webhooks", ())
        ]
        if not targets:
            return
        namespace, host = _locate(targets[0][1])

        if token := await self._keep_token(namespace):
            for kind, target in targets:
                _set_path(target, f"{_ROUTES[kind]}/{token}")
        if self._lifetime:
            bundles = {target.get("caBundle", "") for _, target in targets}
            published = b64decode(bundles.pop()) if len(bundles) == 1 else b""
            bundle = await self._keep_certificate(namespace, host, published, self._lifetime)
            for _, target in targets:
                target["caBundle"] = b64encode(bundle).decode()

        for kind, registration in wanted.items():
            if registration != found[kind]:
                await self._client.call("PUT", kind.path(name=name), registration)
                log.info("updated the %s %s", kind.kind, name)

    async def _keep_token(self, namespace: str) -> str | None:
        """None if there is no Secret for tokens, as where the servers were started by hand."""
        path, key = _SECRETS.path(namespace, _TOKENS), self._server.name
        if not (secret := await self._find(path)):
            return None
        held = _data(secret)
        if not TOKEN_FORM.fullmatch(held.get(key, b"").decode(errors="replace")):
            held[key] = secrets.token_hex(24).encode()
            await self._store(path, secret, held)
            log.info("the %s has a new token", self._server.name)
        return held[key].decode()

    async def _keep_certificate(
        self, namespace: str, host: str, published: bytes, lifetime: timedelta
    ) -> bytes:
        """Returns the authorities that the API server must trust."""
        path = _SECRETS.path(namespace, self._server.certificate_secret)
        secret = msgspec.json.decode(await self._client.call("GET", path))
        held = _data(secret)
        wanted = certificates.renew(
            held, published=published, host=host, now=datetime.now(UTC), lifetime=lifetime
        )
        if wanted != held:
            await self._store(path, secret, wanted)
            if wanted[certificates.CERTIFICATE] != held.get(certificates.CERTIFICATE):
                log.info("the %s has a new certificate for %s", self._server.name, host)
        return wanted[certificates.BUNDLE]

    async def _find(self, path: str) -> _Object | None:
        """An object that an installation may leave out, and with it the right to read it."""
        try:
            found: _Object = msgspec.json.decode(await self._client.call("GET", path))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            if path not in self._absent:
                log.info("not kept for the %s: %s", self._server.name, error)
            self._absent.add(path)
            return None
        self._absent.discard(path)
        return found

    async def _store(self, path: str, secret: _Object, data: Mapping[str, bytes]) -> None:
        # msgspec writes bytes as base64, which is what a Secret holds.
        await self._client.call("PUT", path, secret | {"data": data})


def _data(secret: _Object) -> dict[str, bytes]:
    return {key: b64decode(value) for key, value in secret.get("data", {}).items()}


def _locate(target: _Object) -> tuple[str, str]:
    """The Secrets' namespace, and the host name that the API server will verify."""
    if service := target.get("service"):
        return service["namespace"], f"{service['name']}.{service['namespace']}.svc"
    return _DEFAULT_NAMESPACE, urlsplit(target["url"]).hostname or ""


def _set_path(target: _Object, path: str) -> None:
    if service := target.get("service"):
        service["path"] = path
    else:
        target["url"] = urlsplit(target["url"])._replace(path=path).geturl()
