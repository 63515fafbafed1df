"""The certificate that a server shows, and the authorities by which replicas know each other."""

import ssl
from pathlib import Path

from cryptography import x509

from berth_scheduler.errors import BerthError
from berth_scheduler.reviews.reloading import ReloadedFiles


class Certificate(ReloadedFiles):
    """A certificate and its key.

    Each pair gets a context of its own, chosen at the handshake. Loading into the listening
    context instead would break every handshake while the files are half replaced.
    """

    noun = "certificate"

    def __init__(self, certificate: Path, key: Path) -> None:
        super().__init__(certificate, key)
        self.listening = self._current
        self.listening.sni_callback = self._choose

    @property
    def expiry(self) -> float:
        return self._leaf.not_valid_after_utc.timestamp()

    @property
    def host(self) -> str:
        """The first name or address that it is valid for."""
        for extension in self._leaf.extensions:
            if isinstance(extension.value, x509.SubjectAlternativeName):
                return str(extension.value[0].value)
        return ""

    def _load(self, contents: list[bytes]) -> None:
        certificate, key = self._paths
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            leaf = x509.load_pem_x509_certificate(contents[0])
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(certificate, key, password="")
        except (ValueError, OSError) as error:
            raise BerthError(
                f"{certificate} and {key} are not a PEM certificate and its unencrypted key"
            ) from error
        self._current, self._leaf = context, leaf

    def _choose(self, connection: ssl.SSLObject, _name: str | None, _context: object) -> None:
        connection.context = self._current


class Authorities(ReloadedFiles):
    noun = "bundle of authorities"

    def _load(self, contents: list[bytes]) -> None:
        try:
            context = ssl.create_default_context(cafile=self._paths[0])
        except OSError as error:
            raise BerthError(f"{self._paths[0]} has no PEM certificate") from error
        # An issuer such as cert-manager may give an intermediate authority and not its root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        self.context = context
