"""Reads and merges kubeconfig files as kubectl does.

The kubernetes package's loader is not used. It drops impersonation, quotes secrets in its errors,
and spends an OIDC refresh token without saving the new one. No message here holds a field's value.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct, field

from berth_scheduler.errors import BerthError
from berth_scheduler.manifests.files import read_value
from berth_scheduler.text import did_you_mean


class _Kebab(Struct, rename="kebab"):
    pass


class NamedExtension(Struct):
    name: str = ""
    extension: Any = None


class ServerEntry(_Kebab):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    proxy_url: str = ""
    extensions: list[NamedExtension] = []


class ExecVariable(Struct):
    name: str
    value: str = ""


class ExecEntry(Struct, rename="camel"):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: str
    args: list[str] = []
    env: list[ExecVariable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProviderEntry(Struct):
    name: str = ""
    config: dict[str, str] = {}


class UserEntry(_Kebab):
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProviderEntry | None = None
    exec: ExecEntry | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _ContextEntry(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _KubeconfigFile(_Kebab):
    """Entries stay undecoded, so that a fault in one that is not used does no harm."""

    current_context: str = ""
    clusters: list[dict[str, Any]] = []
    users: list[dict[str, Any]] = []
    contexts: list[dict[str, Any]] = []


class ChosenContext(NamedTuple):
    name: str
    namespace: str
    server: ServerEntry
    user: UserEntry
    """The paths in both are absolute."""


T = TypeVar("T")


def choose_context(paths: Iterable[Path], name: str | None) -> ChosenContext:
    """The first file that has a name, or a current context, wins. Raises `BerthError`."""
    files = {
        path: _convert(read_value(path), _KubeconfigFile, "it is not a kubeconfig")
        for path in paths
    }
    name = name or next(filter(None, (each.current_context for each in files.values())), None)
    if not name:
        raise BerthError("it has no current-context; pass --context")
    context, _ = _entry(files, "context", name, _ContextEntry)
    server, folder = _entry(files, "cluster", context.cluster, ServerEntry)
    if not server.server:
        raise BerthError(f'the cluster of context "{name}" has no server')
    server.certificate_authority = _under(folder, server.certificate_authority)
    user = UserEntry()
    # A plain HTTP server, such as `kubectl proxy`, needs no user.
    if context.user and (not server.server.startswith("http://") or _has(files, context.user)):
        user, folder = _entry(files, "user", context.user, UserEntry)
        user.client_certificate = _under(folder, user.client_certificate)
        user.client_key = _under(folder, user.client_key)
        user.token_file = _under(folder, user.token_file)
        if user.exec and os.sep in user.exec.command:
            user.exec.command = _under(folder, user.exec.command)
    if conflict := next(_conflicts(server, user), None):
        raise BerthError(f'context "{name}" has {conflict}')
    return ChosenContext(name, context.namespace or "default", server, user)


def _has(files: dict[Path, _KubeconfigFile], user: str) -> bool:
    return any(entry.get("name") == user for file in files.values() for entry in file.users)


def _entry(
    files: dict[Path, _KubeconfigFile], noun: str, name: str, schema: type[T]
) -> tuple[T, Path]:
    """An entry, and the folder that its relative paths start from."""
    known = []
    for path, file in files.items():
        entries: list[dict[str, Any]] = getattr(file, f"{noun}s")
        found = [entry for entry in entries if entry.get("name") == name]
        if len(found) > 1:
            raise BerthError(f'it has the {noun} "{name}" twice')
        if found and not found[0].keys() <= {"name", noun}:
            raise BerthError(
                f'the {noun} "{name}" has a field outside `{noun}:`; indent it further'
            )
        if found:
            return _convert(found[0].get(noun), schema, f'{noun} "{name}"'), path.absolute().parent
        known += [str(entry.get("name")) for entry in entries]
    raise BerthError(f'it has no {noun} "{name}"{did_you_mean(name, known)}')


def _convert(value: Any, schema: type[T], what: str) -> T:
    try:
        return msgspec.convert(_without_nulls(value or {}), schema)
    except msgspec.ValidationError as error:
        raise BerthError(f"{what}: {error}") from None


def _without_nulls(value: Any) -> Any:
    """kubectl writes null for much that is unset."""
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(each) for key, each in value.items() if each is not None}


def _under(folder: Path, path: str) -> str:
    return path and str(folder / path)


def _conflicts(server: ServerEntry, user: UserEntry) -> Iterator[str]:
    authority = server.certificate_authority or server.certificate_authority_data
    for name, path, data in (
        ("certificate-authority", server.certificate_authority, server.certificate_authority_data),
        ("client-certificate", user.client_certificate, user.client_certificate_data),
        ("client-key", user.client_key, user.client_key_data),
    ):
        if path and data:
            yield f"both {name} and {name}-data"
    if authority and server.insecure_skip_tls_verify:
        yield "both a certificate authority and insecure-skip-tls-verify"
    if (user.client_certificate or user.client_certificate_data) and not (
        user.client_key or user.client_key_data
    ):
        yield "a client certificate and no key"
    if user.token and (user.username or user.password):
        yield "both a token and a password"
    if user.exec and user.auth_provider:
        yield "both exec and auth-provider"
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        yield "as-uid, as-groups or as-user-extra without `as`"
    if user.exec and user.exec.api_version.endswith("/v1") and not user.exec.interactive_mode:
        yield "an exec plugin with no interactiveMode"
