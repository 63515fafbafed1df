"""A running `berth webhook`, and ways to call it directly or through the API server."""

import base64
import copy
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import urllib3
import yaml

from berth_scheduler.controller.certificates import issue
from tests.support import eventually, free_port, metric
from tests.support.builders import HOSTNAME
from tests.support.cluster import start_berth

DEPLOY = Path(__file__).parents[2] / "deploy"


def new_certificate(days=1):
    return issue(["127.0.0.1"], datetime.now(UTC), timedelta(days=days))


class Webhook:
    def __init__(self, processes, *flags):
        self.port, self.metrics_port = free_port(), free_port()
        self.certificate_file = processes.directory / f"{self.port}.crt"
        self.key_file = processes.directory / f"{self.port}.key"
        self.issued, self.successor = new_certificate(1), new_certificate(2)
        self.bundle = self.issued.authority + self.successor.authority
        self.install(self.issued)
        self.process = start_berth(
            processes,
            "webhook",
            f"--listen=127.0.0.1:{self.port}",
            f"--metrics-listen=127.0.0.1:{self.metrics_port}",
            f"--tls-cert={self.certificate_file}",
            f"--tls-key={self.key_file}",
            *flags,
        )
        self.process.wait_until(lambda: self.health("readyz") == 200)

    def install(self, issued):
        self.certificate_file.write_bytes(issued.certificate)
        self.key_file.write_bytes(issued.key)

    def health(self, name):
        try:
            url = f"http://127.0.0.1:{self.metrics_port}/{name}"
            return urllib3.request("GET", url, retries=False).status
        except urllib3.exceptions.HTTPError:
            return None

    def metric(self, name, **labels):
        return metric(self.metrics_port, f"berth_webhook_{name}", **labels)

    def post(self, trusting=None, path="/validate", **options):
        """One call on a connection of its own."""
        tls = ssl.create_default_context(cadata=(trusting or self.bundle).decode())
        with urllib3.HTTPSConnectionPool("127.0.0.1", self.port, ssl_context=tls) as pool:
            return pool.request("POST", path, retries=False, timeout=60, **options)

    def judge(self, item, **request):
        response = self.post(json=review(item, **request))
        assert response.status == 200, response.data
        return response.json()["response"]

    def register(self, api, **overrides):
        """Apply the registration that ships, pointed at this process."""
        registration = yaml.safe_load((DEPLOY / "webhook/registration.yaml").read_text())
        (hook,) = registration["webhooks"]
        hook["clientConfig"] = {
            "url": f"https://127.0.0.1:{self.port}/validate",
            "caBundle": base64.b64encode(self.bundle).decode(),
        }
        hook.update(overrides)
        api.create(registration)

    def wait_for_state(self, timeout=120):
        eventually(lambda: self.metric("state_synced"), timeout)


def install_account(cluster):
    """Create the webhook's account with the RBAC that ships, and return its kubeconfig."""
    files = ("base/namespace.yaml", "scheduler/rbac.yaml", "webhook/rbac.yaml")
    cluster.kubectl("apply", *(f"--filename={DEPLOY / name}" for name in files))
    return cluster.service_account_kubeconfig("berth-system", "berth-webhook")


def review(item, **request):
    group, _, version = item["apiVersion"].rpartition("/")
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "1234",
            "kind": {"group": group, "version": version, "kind": item["kind"]},
            "operation": "CREATE",
            "namespace": "default",
            "userInfo": {"username": "dev"},
            "object": item,
            **request,
        },
    }


def as_kind(kind, deployment):
    """Another kind of workload with this Deployment's template."""
    item = copy.deepcopy(deployment)
    spec, item["kind"] = item["spec"], kind
    if kind == "ReplicationController":
        item["apiVersion"], spec["selector"] = "v1", spec["selector"]["matchLabels"]
    elif kind == "DaemonSet":
        del spec["replicas"]
    elif kind in ("Job", "CronJob"):
        spec["template"]["spec"]["restartPolicy"] = "Never"
        job = {"parallelism": spec["replicas"], "template": spec["template"]}
        cron = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}}
        item["apiVersion"], item["spec"] = "batch/v1", job if kind == "Job" else cron
    return item


def with_port(deployment, host_network):
    spec = deployment["spec"]["template"]["spec"]
    spec["hostNetwork"] = host_network
    port = {"containerPort": 8080} | ({} if host_network else {"hostPort": 8080})
    spec["containers"][0]["ports"] = [port]
    return deployment


def anti_affinity(**term):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}} | term
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
