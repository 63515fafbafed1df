"""A cluster with real controllers, simulated kubelets and a running Berth."""

from contextlib import contextmanager

from berth.sandbox.kubelet import is_ready
from berth.sandbox.sandbox import start_scheduler, start_simulator
from tests.support import eventually
from tests.support.builders import namespace, node
from tests.support.cluster import Cluster


@contextmanager
def live_cluster():
    with Cluster() as cluster:
        start_simulator(cluster)
        cluster.start_controller_manager()
        cluster.scheduler = start_scheduler(cluster)
        cluster.scheduler.wait_until_ready()
        yield cluster


class Island:
    """A namespace with nodes of its own, so that many cases can share one cluster."""

    def __init__(self, cluster, name):
        self.cluster, self.api, self.name = cluster, cluster.api, name
        self.labels = {"island": name}
        self.api.create(namespace(name))
        eventually(lambda: self.api.find("serviceaccounts", "default", name))

    def add_nodes(self, **options_by_name):
        """The first letter of a node's name is its zone."""
        for short, options in options_by_name.items():
            self.api.create(node(self.host(short), zone=short[0], labels=self.labels, **options))
        for short in options_by_name:
            eventually(
                lambda s=short: not self.api.get("nodes", self.host(s))["spec"].get("taints")
            )

    def host(self, short):
        return f"{self.name}-{short}"

    @property
    def here(self):
        """Builder options that keep a workload on the island."""
        return {"namespace": self.name, "node_selector": self.labels}

    def pods(self):
        return self.api.list("pods", self.name)

    def ready(self):
        return [p for p in self.pods() if is_ready(p) and "deletionTimestamp" not in p["metadata"]]

    def wait_for(self, count):
        eventually(lambda: len(self.ready()) == len(self.pods()) == count, timeout=120)

    def uids(self):
        return {pod["metadata"]["uid"] for pod in self.ready()}
