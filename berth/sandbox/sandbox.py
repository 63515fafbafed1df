"""Puts simulated nodes and Berth's own processes on a control plane."""

import os
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from berth.sandbox import kubelet, registrations
from berth.sandbox.api import Object
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.processes import BERTH, PYTHON, Process, free_port
from berth.sandbox.programs import kubernetes_program
from berth.sandbox.registrations import ServingFiles

_NO_RULING = b'berth_binding_reviews_total{result="allowed"} 0.0'
_PINNED_PROBE = {
    "metadata": {"name": "probe"},
    "spec": {"nodeName": "probe", "containers": [{"name": "probe", "image": "probe"}]},
}


@dataclass(frozen=True)
class Server:
    """A running scheduler or webhook."""

    process: Process
    metrics_port: int

    @property
    def metrics_url(self) -> str:
        return f"http://127.0.0.1:{self.metrics_port}/metrics"

    def wait_until_ready(self) -> None:
        self.process.wait_until(self._is_ready)

    def read(self, page: str) -> bytes:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/{page}", timeout=30) as answer:
            return bytes(answer.read())

    def _is_ready(self) -> bool:
        try:
            return bool(self.read("readyz"))
        except OSError:
            return False


@dataclass(frozen=True)
class Sandbox:
    plane: ControlPlane
    scheduler: Server
    webhook: Server

    def environment(self) -> dict[str, str]:
        """The variables that point a shell at this sandbox."""
        directory = self.plane.directory
        return {
            "KUBECONFIG": str(self.plane.kubeconfig),
            "KUBECACHEDIR": str(directory / "kubectl-cache"),
            "PATH": os.pathsep.join([str(directory / "bin"), *os.get_exec_path()]),
            "BERTH_METRICS_URL": self.scheduler.metrics_url,
        }

    def watch_over(self) -> None:
        """Block until a component ends, and raise an error that names it."""
        while True:
            self.plane.processes.check()
            time.sleep(0.5)


@contextmanager
def start(nodes: int, zones: int, gpus: int, policy_flags: Sequence[str]) -> Iterator[Sandbox]:
    """Run the whole sandbox. `policy_flags` are `--config` and `--plugin` with their values."""
    with ControlPlane() as plane:
        (plane.directory / "bin").mkdir()
        (plane.directory / "bin" / "kubectl").symlink_to(kubernetes_program("kubectl"))
        plane.api.create_all(registrations.shipped("podgroup.yaml"))
        scheduler = start_ruling_scheduler(plane, *policy_flags)
        webhook = start_webhook(plane, *policy_flags)
        scheduler.wait_until_ready()  # A faulty plugin or config is reported before the slow part.
        start_controller(plane)
        plane.start_kube_scheduler()
        start_nodes(plane, nodes, zones, gpus)
        webhook.wait_until_ready()
        wait_for_webhook(plane, webhook)
        wait_for_rulings(plane, scheduler)
        yield Sandbox(plane, scheduler, webhook)


def start_simulator(plane: ControlPlane, heartbeat_seconds: float = 10) -> Process:
    """Play the kubelet for every node that the cluster has or gets."""
    command = [*PYTHON, "-m", "berth.sandbox.simulator", str(plane.kubeconfig)]
    return plane.processes.start("simulator", [*command, str(heartbeat_seconds)])


def start_nodes(plane: ControlPlane, count: int, zones: int = 3, gpus: int = 0) -> None:
    """Start the controllers and the simulator, and wait for `count` usable nodes."""
    # At most 100 heartbeats a second, so that a large sandbox leaves a laptop usable.
    heartbeat_seconds = max(10, count // 100)
    start_simulator(plane, heartbeat_seconds)
    manager = plane.start_controller_manager(
        f"--node-monitor-grace-period={5 * heartbeat_seconds}s"
    )
    plane.api.create_all(_node(index, zones, gpus) for index in range(count))
    # Each node is born with a not-ready taint, which a controller removes.
    manager.wait_until(
        lambda: not any(node["spec"].get("taints") for node in plane.api.each("Node")),
        timeout=180 + count / 10,
    )


def start_scheduler(plane: ControlPlane, *flags: str) -> Server:
    return _start_server(plane, "scheduler", "run", *flags)


def start_ruling_scheduler(plane: ControlPlane, *flags: str) -> Server:
    """Start a scheduler that rules on other schedulers' Bindings, as that of `deploy/` does."""
    files, port = ServingFiles.create(plane.directory / "scheduler-tls"), free_port()
    files.register(plane.api, registrations.SCHEDULER, port)
    return start_scheduler(plane, *files.scheduler_flags(port), *flags)


def wait_for_rulings(plane: ControlPlane, scheduler: Server) -> None:
    """Wait until the API server asks the scheduler about Bindings, and it answers as the leader."""
    path = plane.api.path("Pod", "berth-probe/binding") + "?dryRun=All"
    binding = {"metadata": {"name": "berth-probe"}, "target": {"name": "berth-probe"}}

    def has_ruled() -> bool:
        plane.api.send("POST", path, binding)
        return _NO_RULING not in scheduler.read("metrics")

    scheduler.process.wait_until(has_ruled)


def start_controller(plane: ControlPlane) -> Process:
    """Keep the status of PodGroups. The sandbox makes the webhook's certificate itself."""
    flags = (f"--kubeconfig={plane.kubeconfig}", f"--health-listen=127.0.0.1:{free_port()}")
    return plane.processes.start("controller", [*BERTH, "controller", "--no-certificates", *flags])


def start_webhook(plane: ControlPlane, *flags: str) -> Server:
    """Start the webhook, and register it with the rules that `deploy/` installs."""
    files, port = ServingFiles.create(plane.directory / "webhook-tls"), free_port()
    files.register(plane.api, registrations.WEBHOOK, port)
    return _start_server(plane, "webhook", "webhook", *files.webhook_flags(port), *flags)


def wait_for_webhook(plane: ControlPlane, webhook: Server) -> None:
    """Wait until the API server consults the webhook, which it starts to do in its own time."""

    def objects_to_a_pinned_pod() -> bool:
        answer = plane.api.send("POST", plane.api.path("Pod") + "?dryRun=All", _PINNED_PROBE)
        return "warning" in answer.headers or b"admission webhook" in answer.data

    webhook.process.wait_until(objects_to_a_pinned_pod)


def _start_server(plane: ControlPlane, name: str, command: str, *flags: str) -> Server:
    port = free_port()
    common = (f"--kubeconfig={plane.kubeconfig}", f"--metrics-listen=127.0.0.1:{port}")
    return Server(plane.processes.start(name, [*BERTH, command, *common, *flags]), port)


def _node(index: int, zones: int, gpus: int) -> Object:
    name = f"node-{index + 1}"
    labels = {"topology.kubernetes.io/zone": f"zone-{index % zones + 1}"}
    node = {
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": {"nvidia.com/gpu": str(gpus)} if gpus else {}},
    }
    registered = kubelet.node_registration(node, datetime.now(UTC).isoformat())
    registered["metadata"]["name"] = name
    return {"kind": "Node", **registered}
