"""A control plane with the conveniences that tests want."""

import shutil
import signal

from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.processes import BERTH
from tests.support import kubectl, run_berth
from tests.support.api import Api
from tests.support.in_process import call_berth

NO_CONTROLLERS = "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
"""The API server flag that makes pods and nodes usable without a controller manager."""

_TOKEN_SECONDS = 365 * 24 * 3600
# Owners come before what they own. Namespaces stay: only a controller can finish deleting one.
_WEBHOOKS = "validatingwebhookconfigurations mutatingwebhookconfigurations"
_NAMESPACED = (
    "cronjobs jobs deployments daemonsets statefulsets replicasets replicationcontrollers pods "
    "poddisruptionbudgets persistentvolumeclaims csistoragecapacities limitranges resourcequotas "
    "services leases events"
)
_CLUSTER_WIDE = (
    "nodes persistentvolumes storageclasses csinodes csidrivers volumeattachments runtimeclasses "
    "priorityclasses"
)


class Cluster(ControlPlane):
    """`etcd_data` is a directory written by `save`, to start from."""

    def __init__(self, api_server_flags=(), *, parent_directory=None, etcd_data=None):
        super().__init__(api_server_flags, parent_directory=parent_directory)
        self._etcd_data = etcd_data

    def __enter__(self):
        super().__enter__()
        self.api = Api(self.url, self.token, self.ca_file)
        return self

    def _start_etcd(self):
        if self._etcd_data:
            shutil.copytree(self._etcd_data, self.directory / "etcd")
        super()._start_etcd()

    def save(self, destination):
        """Stop the control plane and copy its data out, for use as `etcd_data`."""
        self.api_server.stop(signal.SIGKILL)
        self.etcd.stop(grace=60)
        shutil.copytree(self.directory / "etcd", destination)

    def restart_api_server(self):
        """Kill the API server and start it again, with the same address, data and credentials."""
        self.api_server.stop(signal.SIGKILL)
        self.start_api_server()

    def running_programs(self):
        return [child for child in self.processes.children if child.poll() is None]

    def service_account_token(self, namespace, name):
        """A token of a ServiceAccount, which is created if it does not exist."""
        if not self.api.find("ServiceAccount", name, namespace):
            metadata = {"name": name, "namespace": namespace}
            self.api.create({"kind": "ServiceAccount", "metadata": metadata})
        path = self.api.path("ServiceAccount", f"{name}/token", namespace)
        answer = self.api.request("POST", path, {"spec": {"expirationSeconds": _TOKEN_SECONDS}})
        return answer["status"]["token"]

    def service_account_kubeconfig(self, namespace, name):
        token = self.service_account_token(namespace, name)
        return self.write_kubeconfig(f"{namespace}.{name}", token)

    def kubectl(self, *args, **options):
        """Run kubectl. It must succeed unless `check=False`."""
        return kubectl(self.kubeconfig, *args, **options)

    def berth(self, *args, **options):
        """Run `berth ARGS --kubeconfig ...` to its end."""
        return run_berth(*args, "--kubeconfig", self.kubeconfig, **options)

    def call_berth(self, *args, **options):
        """The same within this process, which is much cheaper."""
        return call_berth(*args, "--kubeconfig", self.kubeconfig, **options)

    def node_of(self, pod, namespace="default"):
        return self.api.get("pods", pod, namespace)["spec"].get("nodeName")

    def scheduled_condition(self, pod, namespace="default"):
        """The pod's PodScheduled condition, or an empty dict."""
        conditions = self.api.get("pods", pod, namespace)["status"].get("conditions", [])
        return next((each for each in conditions if each["type"] == "PodScheduled"), {})

    def wipe(self):
        """Delete workloads, nodes, storage and events, so that the next test starts clean."""
        for kind in f"{_WEBHOOKS} {_NAMESPACED} {_CLUSTER_WIDE}".split():
            for item in self.api.list(kind):
                metadata = item["metadata"]
                name, namespace = metadata["name"], metadata.get("namespace")
                if name == "kubernetes" or name.startswith(("system-", "apiserver-")):
                    continue
                path = self.api.path(kind, name, namespace)
                options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                self.api.send("DELETE", path, options)
                if metadata.get("finalizers"):
                    patch = {"metadata": {"finalizers": None}}
                    self.api.send("PATCH", path, patch, content_type="application/merge-patch+json")


def start_berth(processes, *args, env=None):
    """Start `berth ARGS` in the background."""
    return processes.start(f"berth-{args[0]}", [*BERTH, *map(str, args)], env=env)
