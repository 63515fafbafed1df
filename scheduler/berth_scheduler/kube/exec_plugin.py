"""Runs a kubeconfig's credential plugin, as client-go does."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.kubeconfig import ExecEntry, ServerEntry
from berth_scheduler.text import printable

# Credentials are asked for every 30 s, so the last two asks before they expire renew them.
_RENEW_WITHIN = timedelta(seconds=65)
# With nobody at a terminal, nobody is logging in.
_UNATTENDED_SECONDS = 60


class ExecStatus(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: ExecStatus


class ExecPlugin:
    def __init__(self, entry: ExecEntry, server: ServerEntry, authority: bytes) -> None:
        self._entry = entry
        self._server = server
        self._authority = authority
        self._status: ExecStatus | None = None

    def status(self) -> ExecStatus:
        """Raises `BerthError`, but not while the last credential is still good."""
        if self._status is None:
            self._status = self._run()
        elif (expiry := self._status.expiration_timestamp) and expiry - _now() < _RENEW_WITHIN:
            try:
                self._status = self._run()
            except BerthError:
                if expiry <= _now():
                    raise
        return self._status

    def _run(self) -> ExecStatus:
        entry = self._entry
        name, attended = f"the exec plugin {entry.command}", sys.stderr.isatty()
        interactive = entry.interactive_mode != "Never" and os.isatty(0)
        if entry.interactive_mode == "Always" and not interactive:
            raise BerthError(f"{name} needs a terminal on standard input")
        variables = {each.name: each.value for each in entry.env}
        variables["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(self._info(interactive)).decode()
        try:
            done = subprocess.run(
                [entry.command, *entry.args],
                env=os.environ | variables,
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if attended or interactive else subprocess.PIPE,
                timeout=None if attended or interactive else _UNATTENDED_SECONDS,
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise BerthError(
                _one_line(f"cannot run {name}: {cause}. {entry.install_hint}")
            ) from None
        except subprocess.TimeoutExpired:
            raise BerthError(f"{name} did not end in {_UNATTENDED_SECONDS} s") from None
        if done.returncode:
            said = (done.stderr or b"").decode(errors="replace")[-500:]
            raise BerthError(_one_line(f"{name} ended with status {done.returncode}. {said}"))
        return self._read(done.stdout, name)

    def _read(self, output: bytes, name: str) -> ExecStatus:
        try:
            answer = msgspec.json.decode(output, type=_ExecCredential)
        except ValueError as error:
            raise BerthError(f"{name} did not print an ExecCredential: {error}") from None
        status = answer.status
        if answer.api_version != self._entry.api_version:
            raise BerthError(f"{name} did not answer in {self._entry.api_version}")
        if bool(status.client_certificate_data) != bool(status.client_key_data):
            raise BerthError(f"{name} gave only one of a certificate and its key")
        if not (status.token or status.client_certificate_data):
            raise BerthError(f"{name} gave neither a token nor a certificate")
        if status.expiration_timestamp and status.expiration_timestamp.tzinfo is None:
            raise BerthError(f"{name} gave an expirationTimestamp with no time zone")
        return status

    def _info(self, interactive: bool) -> dict[str, Any]:
        spec: dict[str, Any] = {"interactive": interactive}
        if self._entry.provide_cluster_info:
            server = self._server
            extensions = {each.name: each.extension for each in server.extensions}
            optional = {
                "tls-server-name": server.tls_server_name,
                "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
                "certificate-authority-data": self._authority,
                "proxy-url": server.proxy_url,
            }
            spec["cluster"] = {key: value for key, value in optional.items() if value} | {
                "server": server.server,
                "config": extensions.get("client.authentication.k8s.io/exec"),
            }
        return {"apiVersion": self._entry.api_version, "kind": "ExecCredential", "spec": spec}


def _now() -> datetime:
    return datetime.now(UTC)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
