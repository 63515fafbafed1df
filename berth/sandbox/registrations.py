"""Registers a local process with the admission rules that `deploy/` installs."""

import base64
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

import yaml

from berth.sandbox.api import Api, Object
from berth_scheduler.controller import certificates

WEBHOOK, SCHEDULER = "webhook-registration.yaml", "scheduler-registration.yaml"


def shipped(name: str) -> list[Object]:
    """Read one of the links into `deploy/` that lie beside this file. A wheel holds copies."""
    return list(yaml.safe_load_all(Path(__file__).with_name(name).read_bytes()))


@dataclass(frozen=True)
class ServingFiles:
    """What the controller and the kubelet would give a pod: a certificate and a token."""

    directory: Path

    @classmethod
    def create(cls, directory: Path) -> Self:
        issued = certificates.issue(["127.0.0.1"], datetime.now(UTC), timedelta(days=365))
        directory.mkdir()
        (directory / certificates.CERTIFICATE).write_bytes(issued.certificate)
        (directory / certificates.KEY).write_bytes(issued.key)
        (directory / certificates.BUNDLE).write_bytes(issued.authority)
        (directory / "token").write_text(secrets.token_hex(32))
        return cls(directory)

    @property
    def authorities(self) -> Path:
        return self.directory / certificates.BUNDLE

    @property
    def token(self) -> str:
        return (self.directory / "token").read_text()

    def webhook_flags(self, port: int) -> list[str]:
        return [f"--listen=127.0.0.1:{port}", *self._flags()]

    def scheduler_flags(self, port: int) -> list[str]:
        own = (f"--admission-listen=127.0.0.1:{port}", f"--tls-ca={self.authorities}")
        return [*own, *self._flags()]

    def register(self, api: Api, name: str, port: int) -> None:
        bundle = base64.b64encode(self.authorities.read_bytes()).decode()
        for registration in shipped(name):
            verb = "mutate" if registration["kind"].startswith("Mutating") else "validate"
            for hook in registration["webhooks"]:
                url = f"https://127.0.0.1:{port}/{verb}/{self.token}"
                hook["clientConfig"] = {"url": url, "caBundle": bundle}
            api.create(registration)

    def _flags(self) -> list[str]:
        return [
            f"--tls-cert={self.directory / certificates.CERTIFICATE}",
            f"--tls-key={self.directory / certificates.KEY}",
            f"--token-file={self.directory / 'token'}",
        ]
