"""The three clusters that the suite runs on, behind one interface."""

import base64
import json
import subprocess
import urllib.request
from contextlib import contextmanager

import yaml

from berth.sandbox import kubelet, sandbox
from tests.node import RealNode
from tests.support import builders, eventually, free_port, kubectl, manifests
from tests.support.cluster import Cluster, start_berth
from tests.support.manifests import NAMESPACE, as_account

# `make kind-up` writes it. The suite never reads the kubeconfig of whoever runs it.
KIND_KUBECONFIG = manifests.ROOT / "build" / "kind.kubeconfig"


class Installed:
    """A cluster where deploy/ runs as pods."""

    static_pods = None

    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig

    def kubectl(self, *args, **options):
        return kubectl(self.kubeconfig, *args, **options)

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "-o", "json").stdout)

    def workers(self):
        return [node for node in self.get("nodes")["items"] if not node["spec"].get("taints")]

    def wait_until_installed(self):
        for component in ("controller", "scheduler", "webhook"):
            rollout = ("rollout", "status", f"deployment/berth-{component}", "--timeout=280s")
            self.kubectl("-n", NAMESPACE, *rollout)
        eventually(self.warns)

    def warns(self):
        pinned = yaml.safe_dump(builders.deployment("probe", node="probe"))
        done = self.kubectl("create", "--dry-run=server", "-f", "-", input=pinned)
        return "Warning:" in done.stderr

    def metrics(self, component):
        """The /metrics page of each replica."""
        selector = f"--selector=app.kubernetes.io/component={component}"
        pages = []
        for pod in self.get("pods", "-n", NAMESPACE, selector)["items"]:
            ports = pod["spec"]["containers"][0]["ports"]
            port = next(each["containerPort"] for each in ports if each["name"] == "http")
            path = f"/api/v1/namespaces/{NAMESPACE}/pods/{pod['metadata']['name']}:{port}/proxy"
            pages.append(self.kubectl("get", "--raw", f"{path}/metrics").stdout)
        return pages

    @contextmanager
    def losing(self, node):
        # Only kind has nodes to spare, and each is a container of the same name.
        subprocess.run(["docker", "pause", node], check=True)
        try:
            yield
        finally:
            subprocess.run(["docker", "unpause", node], check=True)


class Simulated(Installed):
    """The sandbox: Berth runs as local processes, under the accounts of deploy/."""

    def __init__(self, plane, servers):
        super().__init__(plane.kubeconfig)
        self.plane = plane
        self.ports = servers

    def metrics(self, component):
        urls = (f"http://127.0.0.1:{port}/metrics" for port in self.ports[component])
        return [urllib.request.urlopen(url).read().decode() for url in urls]

    @contextmanager
    def losing(self, node):
        self.kubectl("annotate", "node", node, f"{kubelet.SIMULATE}=false")
        try:
            yield
        finally:
            self.kubectl("annotate", "node", node, f"{kubelet.SIMULATE}-")


@contextmanager
def in_sandbox():
    with Cluster() as plane:
        sandbox.start_simulator(plane, heartbeat_seconds=1)
        plane.start_controller_manager(
            "--node-monitor-grace-period=15s", "--node-monitor-period=1s"
        )
        plane.api.create_all(builders.node(f"node-{zone}", zone=zone) for zone in "abc")

        address = f"127.0.0.1:{free_port()}"
        manifests.apply_without_pods(plane, webhook_url=f"https://{address}/validate")
        schedulers = [
            sandbox.start_scheduler(
                plane, as_account(plane, "scheduler"), f"--lease-namespace={NAMESPACE}"
            )
            for _ in range(2)
        ]
        health = f"--health-listen=127.0.0.1:{free_port()}"
        start_berth(plane.processes, "controller", as_account(plane, "controller"), health)
        ports = {
            "scheduler": [each.metrics_port for each in schedulers],
            "webhook": [_start_webhook(plane, address)],
        }
        cluster = Simulated(plane, ports)
        try:
            for each in schedulers:
                each.wait_until_ready()
            eventually(lambda: plane.processes.check() or cluster.warns(), timeout=180)
            eventually(lambda: len(cluster.workers()) == 3)
            yield cluster
            # A missing right may only delay things, and so fail no test.
            for log in plane.directory.glob("*.log"):
                assert f'"system:serviceaccount:{NAMESPACE}' not in log.read_text(), log.name
        finally:
            for name in ("scheduler*.log", "berth-*.log"):
                for log in plane.directory.glob(name):
                    print(f"--- {log.name}\n{log.read_text()[-4000:]}")


def _start_webhook(plane, address):
    """Serve the controller's certificate, copied out of its Secret as a kubelet would."""
    secret = eventually(lambda: plane.api.get("Secret", "berth-webhook-tls", NAMESPACE).get("data"))
    for name in ("tls.crt", "tls.key"):
        (plane.directory / name).write_bytes(base64.b64decode(secret[name]))
    port = free_port()
    start_berth(
        plane.processes,
        "webhook",
        as_account(plane, "webhook"),
        f"--listen={address}",
        f"--metrics-listen=127.0.0.1:{port}",
        f"--tls-cert={plane.directory / 'tls.crt'}",
        f"--tls-key={plane.directory / 'tls.key'}",
    )
    return port


def install(node, folder=manifests.DEPLOY):
    """Apply a kustomization to a real node, as it stands, and wait until it works."""
    cluster = Installed(node.kubeconfig)
    cluster.static_pods = node.static_pods
    applied = node.kubectl("apply", "-k", folder)
    assert not applied.stderr, "Pod Security and deprecation warnings come here"
    try:
        cluster.wait_until_installed()
    except AssertionError:
        logs = ("logs", "--selector=app.kubernetes.io/name=berth", "--prefix", "--ignore-errors")
        for report in (("get", "pods"), ("events", "--types=Warning"), logs):
            print(node.kubectl("-n", NAMESPACE, *report, check=False).stdout)
        raise
    return cluster


@contextmanager
def on_real_node():
    with RealNode(berth_image=True) as node:
        yield install(node)


@contextmanager
def in_kind():
    assert KIND_KUBECONFIG.exists(), "run `make kind-up` first"
    cluster = Installed(KIND_KUBECONFIG)
    cluster.wait_until_installed()
    yield cluster


CLUSTERS = {"sandbox": in_sandbox, "node": on_real_node, "kind": in_kind}
