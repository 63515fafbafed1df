"""Schedulers that serve admission, behind the registrations that ship."""

import re
import ssl

import urllib3

from berth.sandbox.registrations import SCHEDULER, ServingFiles
from tests.support import eventually, free_port
from tests.support.scheduler import Scheduler
from tests.support.service import Service

REVIEWS = "berth_binding_reviews_total"


class Admission(Service):
    """`with Admission(cluster, processes) as admission`, then `admission.start()` each replica."""

    def __init__(self, cluster, processes):
        super().__init__()
        self.cluster = cluster
        self._processes = processes

    def __enter__(self):
        super().__enter__()
        self.files = ServingFiles.create(self._processes.directory / f"tls-{self.port}")
        self.files.register(self.cluster.api, SCHEDULER, self.port)
        return self

    def start(self, *flags, through=None):
        """A replica that has synced, and is an endpoint of the Service."""
        port, kubeconfig = free_port(), through or self.cluster.kubeconfig
        scheduler = Scheduler(
            self._processes, kubeconfig, *self.files.scheduler_flags(port), *flags
        )
        scheduler.admission_port = port
        self.ready.add(scheduler.synced().admission_port)
        return scheduler

    def wait_for_rulings(self, leader):
        before = leader.metric(REVIEWS, result="allowed")

        def has_ruled():
            bind(self.cluster.api, "probe", "probe", dry_run=True)
            return leader.metric(REVIEWS, result="allowed") > before

        eventually(has_ruled)
        return leader

    def failed_calls(self):
        """How many Bindings the API server has let through for want of an answer."""
        page = self.cluster.api.send("GET", "/metrics").data.decode()
        counts = re.findall(r"^apiserver_admission_webhook_fail_open_count.* (\S+)$", page, re.M)
        return sum(map(float, counts))

    def post(self, path, body):
        """Call a replica directly, as any pod could."""
        tls = ssl.create_default_context(cafile=self.files.authorities)
        with urllib3.HTTPSConnectionPool("127.0.0.1", self.port, ssl_context=tls) as pool:
            return pool.request("POST", path, json=body, retries=False, timeout=60)


def bind(api, pod, node, namespace="default", dry_run=False):
    """Send a Binding as another scheduler would, and return the answer."""
    path = api.path("pods", f"{pod}/binding", namespace) + ("?dryRun=All" if dry_run else "")
    return api.send("POST", path, {"metadata": {"name": pod}, "target": {"name": node}})
