"""Serves the certificate that is on disk now, with no restart."""

import asyncio
import logging
import ssl
from pathlib import Path

from cryptography import x509

from berth_scheduler.errors import BerthError
from berth_webhook.server.metrics import WebhookMetrics

POLL_SECONDS = 1.0

log = logging.getLogger(__name__)


class Certificate:
    """A certificate and key, loaded again when either file changes.

    Each pair gets a context of its own, chosen at the handshake. Loading into the listening
    context instead would break every handshake while the files are half replaced.
    """

    def __init__(self, certificate: Path, key: Path, metrics: WebhookMetrics) -> None:
        self._paths = certificate, key
        self._metrics = metrics
        self._seen = self._read()
        self._load()
        self.listening = self._current
        self.listening.sni_callback = self._choose

    async def follow(self) -> None:
        last_error = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                self._reload()
                last_error = None
            except BerthError as error:
                if last_error != str(error):
                    last_error = str(error)
                    self._metrics.reloads["failed"].inc()
                    log.warning("%s; still serving the previous certificate", error)

    def _reload(self) -> None:
        found = self._read()
        if found != self._seen:
            self._seen = found
            self._load()
            self._metrics.reloads["loaded"].inc()
            log.info("loaded a new certificate")

    def _read(self) -> list[bytes]:
        try:
            return [path.read_bytes() for path in self._paths]
        except OSError as error:
            raise BerthError(f"cannot read {error.filename}: {error.strerror}") from error

    def _load(self) -> None:
        certificate, key = self._paths
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            leaf = x509.load_pem_x509_certificate(self._seen[0])
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(certificate, key, password="")
        except (ValueError, OSError) as error:
            raise BerthError(
                f"{certificate} and {key} are not a PEM certificate and its unencrypted key"
            ) from error
        self._current = context
        self._metrics.expiry.set(leaf.not_valid_after_utc.timestamp())

    def _choose(self, connection: ssl.SSLObject, _name: str | None, _context: object) -> None:
        connection.context = self._current
