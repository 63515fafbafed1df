"""A control plane with the conveniences that tests want."""

from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.processes import BERTH
from tests.support import kubectl, run_berth

# Owners come before what they own. Namespaces stay: only a controller can finish deleting one.
_NAMESPACED = (
    "cronjobs jobs deployments daemonsets statefulsets replicasets replicationcontrollers pods "
    "poddisruptionbudgets persistentvolumeclaims csistoragecapacities limitranges resourcequotas "
    "services leases events"
)
_CLUSTER_WIDE = (
    "validatingwebhookconfigurations nodes persistentvolumes storageclasses csinodes csidrivers "
    "volumeattachments runtimeclasses priorityclasses"
)


class Cluster(ControlPlane):
    def kubectl(self, *args, **options):
        """Run kubectl. It must succeed unless `check=False`."""
        return kubectl(self.kubeconfig, *args, **options)

    def berth(self, *args, **options):
        """Run `berth ARGS --kubeconfig ...` to its end."""
        return run_berth(*args, "--kubeconfig", self.kubeconfig, **options)

    def node_of(self, pod, namespace="default"):
        return self.api.get("pods", pod, namespace)["spec"].get("nodeName")

    def scheduled_condition(self, pod, namespace="default"):
        """The pod's PodScheduled condition, or an empty dict."""
        conditions = self.api.get("pods", pod, namespace)["status"].get("conditions", [])
        return next((each for each in conditions if each["type"] == "PodScheduled"), {})

    def wipe(self):
        """Delete workloads, nodes, storage and events, so that the next test starts clean."""
        for kind in _CLUSTER_WIDE.split()[:1] + _NAMESPACED.split() + _CLUSTER_WIDE.split()[1:]:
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
