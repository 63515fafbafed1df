"""The three clusters that the suite runs on, behind one interface."""

import base64
import json
import subprocess
import urllib.request
from contextlib import contextmanager

import yaml
from prometheus_client.parser import text_string_to_metric_families

from berth.sandbox import kubelet, sandbox
from berth.sandbox.registrations import ServingFiles
from tests.node import RealNode
from tests.support import builders, eventually, free_port, kubectl, manifests
from tests.support.cluster import Cluster, start_berth
from tests.support.manifests import NAMESPACE, as_account
from tests.support.service import Service

# `make kind-up` writes it. The suite never reads the kubeconfig of whoever runs it.
KIND_KUBECONFIG = manifests.ROOT / "build" / "kind.kubeconfig"


class Installed:
    """A cluster where deploy/ runs as pods."""

    static_pods = None

    def __init__(self, kubeconfig, namespace=NAMESPACE):
        self.kubeconfig = kubeconfig
        self.namespace = namespace

    def kubectl(self, *args, **options):
        return kubectl(self.kubeconfig, *args, **options)

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "-o", "json").stdout)

    def workers(self):
        return [node for node in self.get("nodes")["items"] if not node["spec"].get("taints")]

    def wait_until_installed(self, components=("controller", "scheduler", "webhook")):
        for component in components:
            rollout = ("rollout", "status", f"deployment/berth-{component}", "--timeout=280s")
            self.kubectl("-n", self.namespace, *rollout)
        eventually(self.warns)

    def warns(self):
        pinned = yaml.safe_dump(builders.deployment("probe", node="probe"))
        done = self.kubectl("create", "--dry-run=server", "-f", "-", input=pinned)
        return "Warning:" in done.stderr

    def rules(self):
        """Whether the API server asks about Bindings, and the leader answers."""
        binding = {"metadata": {"name": "probe"}, "target": {"name": "probe"}}
        path = "/api/v1/namespaces/default/pods/probe/binding?dryRun=All"
        self.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(binding), check=False)
        return self.total("scheduler", "berth_binding_reviews_total", result="allowed") > 0

    def total(self, component, name, **labels):
        """The sum of a metric over the replicas."""
        return sum(
            sample.value
            for page in self.metrics(component)
            for family in text_string_to_metric_families(page)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def metrics(self, component):
        """The /metrics page of each replica."""
        selector = f"--selector=app.kubernetes.io/component={component}"
        pages = []
        for pod in self.get("pods", "-n", self.namespace, selector)["items"]:
            ports = pod["spec"]["containers"][0]["ports"]
            port = next(each["containerPort"] for each in ports if each["name"] == "http")
            name = pod["metadata"]["name"]
            path = f"/api/v1/namespaces/{self.namespace}/pods/{name}:{port}/proxy"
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
    with Cluster() as plane, Service() as admission:
        sandbox.start_simulator(plane, heartbeat_seconds=1)
        plane.start_controller_manager(
            "--node-monitor-grace-period=15s", "--node-monitor-period=1s"
        )
        plane.api.create_all(builders.node(f"node-{zone}", zone=zone) for zone in "abc")

        webhook_port = free_port()
        services = {"berth-webhook": webhook_port, "berth-admission": admission.port}
        manifests.apply_without_pods(plane, services)
        plane.kubectl("apply", "-k", manifests.DEPLOY / "gangs")
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        health = f"--health-listen=127.0.0.1:{free_port()}"
        start_berth(plane.processes, "controller", as_account(plane, "controller"), health)

        files, admission_ports = _mount(plane, "scheduler"), [free_port(), free_port()]
        common = (as_account(plane, "scheduler"), f"--lease-namespace={NAMESPACE}")
        schedulers = [
            sandbox.start_scheduler(plane, *common, *files.scheduler_flags(port))
            for port in admission_ports
        ]
        ports = {
            "scheduler": [each.metrics_port for each in schedulers],
            "webhook": [_start_webhook(plane, webhook_port)],
        }
        cluster = Simulated(plane, ports)
        try:
            for each in schedulers:
                each.wait_until_ready()
            admission.ready.update(admission_ports)
            eventually(lambda: plane.processes.check() or cluster.warns(), timeout=180)
            eventually(lambda: len(cluster.workers()) == 3)
            eventually(cluster.rules)
            yield cluster
            # A missing right may only delay things, and so fail no test.
            for log in plane.directory.glob("*.log"):
                assert f'"system:serviceaccount:{NAMESPACE}' not in log.read_text(), log.name
        finally:
            for name in ("scheduler*.log", "berth-*.log"):
                for log in plane.directory.glob(name):
                    print(f"--- {log.name}\n{log.read_text()[-4000:]}")


def _mount(plane, component):
    """The controller's certificate and token, copied out of their Secrets as a kubelet would."""

    def data(secret):
        return plane.api.get("Secret", secret, NAMESPACE).get("data", {})

    token = eventually(lambda: data("berth-tokens").get(component))
    directory = plane.directory / f"{component}-secrets"
    directory.mkdir()
    for name, value in (
        eventually(lambda: data(f"berth-{component}-tls")) | {"token": token}
    ).items():
        (directory / name).write_bytes(base64.b64decode(value))
    return ServingFiles(directory)


def _start_webhook(plane, review_port):
    port = free_port()
    flags = _mount(plane, "webhook").webhook_flags(review_port)
    metrics = f"--metrics-listen=127.0.0.1:{port}"
    start_berth(plane.processes, "webhook", as_account(plane, "webhook"), metrics, *flags)
    return port


@contextmanager
def explaining_failure(node):
    """Print what Berth's pods were doing, if the block fails."""
    try:
        yield
    except AssertionError:
        print(node.kubectl("get", "pods", "-A").stdout)
        print(node.kubectl("events", "-A", "--types=Warning").stdout)
        for pod in node.api.list("pods", labels="app.kubernetes.io/name=berth"):
            name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
            log = node.kubectl("logs", "--tail=20", "-n", namespace, name, check=False)
            print(f"--- {name}\n{log.stdout}")
        raise


def install(node, folder=manifests.DEPLOY):
    """Apply a kustomization to a real node, as it stands, and wait until it works."""
    cluster = Installed(node.kubeconfig)
    cluster.static_pods = node.static_pods
    applied = node.kubectl("apply", "-k", folder)
    assert not applied.stderr, "Pod Security and deprecation warnings come here"
    with explaining_failure(node):
        cluster.wait_until_installed()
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
