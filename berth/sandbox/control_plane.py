"""Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback."""

import base64
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import urllib3
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from berth.sandbox.api import Api, Object
from berth.sandbox.processes import Process, Processes, free_port
from berth.sandbox.programs import kubernetes_program

# etcd has no authentication here, so it listens on sockets in the private directory. It wants
# their names in the form of host:port.
_ETCD_CLIENTS = "unix://etcd:0"
_ETCD_PEERS = "unix://etcd-peer:0"


class ControlPlane:
    """A context that runs etcd and an API server. The other components start on request.

    Everything lives in a private directory under `parent_directory`, and is removed at the end.
    """

    api: Api
    api_server: Process
    etcd: Process

    def __init__(
        self,
        api_server_flags: Sequence[str] = (),
        *,
        parent_directory: Path | None = None,
    ) -> None:
        self._flags = api_server_flags
        self._parent_directory = parent_directory
        self.token = secrets.token_urlsafe(32)

    def __enter__(self) -> Self:
        self.processes = Processes(self._parent_directory)
        self.directory = self.processes.directory
        self.ca_file = self.directory / "apiserver.crt"
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.api = Api(self.url, self.token, self.ca_file)
        try:
            self._write_credentials()
            self._start_etcd()
            self.start_api_server()
            self.kubeconfig = self.write_kubeconfig("admin", self.token)
        except BaseException:
            self.processes.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.processes.close()

    def start_api_server(self) -> None:
        # A repeated list flag adds to the list, so this default cannot simply be overridden.
        chosen = any(flag.startswith("--authorization-mode") for flag in self._flags)
        self.api_server = self._start(
            "kube-apiserver",
            f"--etcd-servers={_ETCD_CLIENTS}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            *(() if chosen else ("--authorization-mode=Node,RBAC",)),
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            *self._flags,
        )
        self.api_server.wait_until(self._api_server_is_ready)

    def start_controller_manager(self, *flags: str) -> Process:
        """Start the controllers, each under its own ServiceAccount as in a real cluster."""
        manager = self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--use-service-account-credentials",
            "--service-account-private-key-file=accounts.key",
            f"--root-ca-file={self.ca_file}",
            f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            *flags,
        )
        manager.wait_until(lambda: self.api.find("ServiceAccount", "default"))
        return manager

    def start_kube_scheduler(
        self, *flags: str, config: Object | None = None, log: Path | None = None
    ) -> Process:
        """Start kube-scheduler without waiting for it. `config` holds top-level config fields."""
        config = config or {}
        whole = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **config,
            "clientConnection": {
                "kubeconfig": str(self.kubeconfig),
                "qps": 5000,
                "burst": 5000,
                **config.get("clientConnection", {}),
            },
        }
        path = self.directory / f"kube-scheduler-{secrets.token_hex(4)}.yaml"
        path.write_text(yaml.safe_dump(whole))
        defaults = (f"--config={path}", "--bind-address=127.0.0.1", "--secure-port=0")
        return self._start("kube-scheduler", *defaults, *flags, log=log)

    def write_kubeconfig(self, name: str, token: str, server: str | None = None) -> Path:
        """A kubeconfig for a token. `server` replaces the address, to go through a proxy."""
        cluster = {
            "server": server or self.url,
            "certificate-authority-data": base64.b64encode(self.ca_file.read_bytes()).decode(),
        }
        context = {"cluster": "berth-sandbox", "user": name}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "berth-sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "berth-sandbox", "context": context}],
            "current-context": "berth-sandbox",
        }
        path = self.directory / f"{name}.kubeconfig"
        path.touch(0o600)
        path.write_text(yaml.safe_dump(content))
        return path

    def _start(self, name: str, *flags: str, log: Path | None = None) -> Process:
        command = [str(kubernetes_program(name)), *flags]
        return self.processes.start(name, command, log=log, cwd=self.directory)

    def _write_credentials(self) -> None:
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self.directory / "accounts.key").write_bytes(key)

    def _start_etcd(self) -> None:
        self.etcd = self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={_ETCD_CLIENTS}",
            f"--advertise-client-urls={_ETCD_CLIENTS}",
            f"--listen-peer-urls={_ETCD_PEERS}",
            f"--initial-advertise-peer-urls={_ETCD_PEERS}",
            f"--initial-cluster=default={_ETCD_PEERS}",
            f"--quota-backend-bytes={8 << 30}",
        )
        self.etcd.wait_until((self.directory / _ETCD_CLIENTS.removeprefix("unix://")).exists)

    def _api_server_is_ready(self) -> bool:
        self.etcd.check()
        try:
            return (
                self.api.send("GET", "/readyz").status == 200
                and self.api.send("GET", "/api/v1/namespaces/default").status == 200
            )
        except urllib3.exceptions.HTTPError:
            return False
