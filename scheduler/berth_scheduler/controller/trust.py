"""Keeps the webhook's certificate in its Secret, and its authorities in `caBundle`."""

import asyncio
import logging
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import msgspec

from berth_scheduler.controller import certificates
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.model.resources import Resource

log = logging.getLogger(__name__)

_REGISTRATION = Resource(
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    "admissionregistration.k8s.io",
).path(name="berth")
_SECRETS = Resource("Secret", "secrets")
_SECRET_NAME = "berth-webhook-tls"
_DEFAULT_NAMESPACE = "berth-system"
# Renewals fall due with time, which no watch reports. A poll is only two small reads.
_POLL_SECONDS = 2.0


async def keep_certificate(client: Client, lifetime: timedelta) -> None:
    """Run for ever. Every write carries a resourceVersion, so two controllers can do no harm."""
    problem = None
    while True:
        try:
            await _reconcile(client, lifetime)
            problem = None
        except BerthError as error:
            if str(error) != problem:
                log.warning("cannot keep the webhook's certificate: %s", error)
            problem = str(error)
        await asyncio.sleep(_POLL_SECONDS)


async def _reconcile(client: Client, lifetime: timedelta) -> None:
    registration = msgspec.json.decode(await client.call("GET", _REGISTRATION))
    targets = [webhook["clientConfig"] for webhook in registration.get("webhooks", ())]
    if not targets:
        raise BerthError('the ValidatingWebhookConfiguration "berth" has no webhooks')
    namespace, host = _locate(targets[0])

    path = _SECRETS.path(namespace, _SECRET_NAME)
    secret = msgspec.json.decode(await client.call("GET", path))
    held = {key: b64decode(value) for key, value in secret.get("data", {}).items()}
    wanted = certificates.renew(
        held,
        published=b64decode(targets[0].get("caBundle", "")),
        host=host,
        now=datetime.now(UTC),
        lifetime=lifetime,
    )
    if wanted != held:
        # msgspec writes bytes as base64, which is what a Secret holds.
        await client.call("PUT", path, secret | {"data": wanted})
        if wanted[certificates.CERTIFICATE] != held.get(certificates.CERTIFICATE):
            log.info("the webhook has a new certificate for %s", host)

    bundle = b64encode(wanted[certificates.BUNDLE]).decode()
    if any(target.get("caBundle") != bundle for target in targets):
        for target in targets:
            target["caBundle"] = bundle
        await client.call("PUT", _REGISTRATION, registration)
        log.info("published the webhook's authorities in caBundle")


def _locate(target: dict[str, Any]) -> tuple[str, str]:
    """The Secret's namespace, and the host name that the API server will verify."""
    if service := target.get("service"):
        return service["namespace"], f"{service['name']}.{service['namespace']}.svc"
    return _DEFAULT_NAMESPACE, urlsplit(target["url"]).hostname or ""
