"""Finds credentials as kubectl and in-cluster clients do."""

import logging
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from berth_scheduler.errors import BerthError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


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
        """Read everything again: the library never refreshes token files or certificates."""
        from kubernetes.client import Configuration

        settings = Configuration()
        files = self._files()
        self.in_cluster = not files
        source = f"kubeconfig {os.pathsep.join(map(str, files))}" if files else "service account"
        with _explained(source):
            if files:
                self.namespace = self._load_kubeconfig(files, settings)
            else:
                self.namespace = self._load_in_cluster(settings)
            tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            # Strict checking, the default since Python 3.13, refuses many older clusters' CAs.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if not settings.verify_ssl:
                tls.check_hostname = False
                tls.verify_mode = ssl.CERT_NONE
            if settings.cert_file:
                tls.load_cert_chain(settings.cert_file, settings.key_file)
        self._settings = settings
        self.server = settings.host
        self.tls = tls
        self.tls_server_name = settings.tls_server_name
        self.proxy = None if _direct(settings.host, settings.proxy) else settings.proxy

    def authorization(self) -> str | None:
        """The header's value. Rereads a rotated token and reruns an exec plugin when due."""
        with _explained("credentials"):
            value: str | None = self._settings.get_api_key_with_prefix("BearerToken")
        return value.strip() if value else None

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

    def _load_kubeconfig(self, files: list[Path], settings: Any) -> str:
        from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

        try:
            merged = KubeConfigMerger(os.pathsep.join(map(str, files)))
        except (TypeError, AttributeError, KeyError) as error:
            raise ValueError("it is not a kubeconfig") from error
        # The library takes the last file's current context, and kubectl the first's. Keeping
        # the name also stops a later `kubectl config use-context` from switching clusters.
        current = (file.get("current-context") for file in merged.config_files.values())
        self._context = self._context or next(filter(None, current), None)
        if self._context is None:
            raise ValueError("it has no current-context; pass --context")
        if all(entry["name"] != self._context for entry in merged.config.value["contexts"]):
            raise ValueError(f'it has no context "{self._context}"')
        loader = KubeConfigLoader(merged.config, self._context, config_base_path=None)
        loader.load_and_set(settings)
        if not hasattr(loader, "host"):
            raise ValueError(f'the cluster of context "{self._context}" has no server')
        return str(loader.current_context["context"].get("namespace") or "default")

    def _load_in_cluster(self, settings: Any) -> str:
        from kubernetes.config import load_incluster_config

        load_incluster_config(settings)
        return _POD_NAMESPACE.read_text().strip()


def _direct(server: str, proxy: str | None) -> bool:
    """As in kubectl, HTTPS_PROXY yields to NO_PROXY and to loopback, and `proxy-url` does not."""
    if proxy not in getproxies().values():
        return False
    host = urlsplit(server).hostname or ""
    return host in ("localhost", "127.0.0.1", "::1") or bool(proxy_bypass(host))


@contextmanager
def _explained(source: str) -> Iterator[None]:
    """Turn the kubernetes library's many exceptions into one line.

    When an exec plugin fails, the library logs the cause on the root logger and goes on without a
    token. The filter raises that record, so that the user sees the cause and not a later 401.
    """

    def raise_logged(record: logging.LogRecord) -> bool:
        if record.module == "kube_config" and record.levelno >= logging.ERROR:
            raise ValueError(record.getMessage())
        return True

    logging.root.addFilter(raise_logged)
    try:
        yield
    except Exception as error:
        # A YAML error quotes the offending line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        cause = f"invalid YAML at line {mark.line + 1}" if mark else " ".join(str(error).split())
        raise BerthError(f"cannot use {source}: {cause}") from error
    finally:
        logging.root.removeFilter(raise_logged)
