"""One user of the webhook, through a real API server or in memory, and what it is told."""

import copy
import itertools
import json
import re
from typing import NamedTuple

import jsonpatch

from berth_scheduler.emulation.admission import Admission
from berth_scheduler.model.kinds import Kind
from berth_scheduler.reviews.wire import decode
from berth_scheduler.state.cluster import Cluster
from berth_webhook import checks
from berth_webhook.context import Live
from berth_webhook.server.metrics import WebhookMetrics
from berth_webhook.server.reviewer import Reviewer
from tests.support import builders, eventually
from tests.support.builders import deployment
from tests.support.webhook import anti_affinity, review

KINDS = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"]
ALLOW = {"berth/allow-node-name": "true"}
_DRY = "?dryRun=All"
_serial = itertools.count()


def pinned(node_name, **options):
    """Marked as deliberate, which leaves the predictions."""
    item = deployment("web", node=node_name, **options)
    item["metadata"]["annotations"] = ALLOW
    return item


def apart(tenant, replicas=3, strategy=None, **term):
    affinity = anti_affinity(**term)
    item = deployment("web", replicas=replicas, node_selector=tenant.pool, affinity=affinity)
    item["spec"]["strategy"] = strategy
    return item


class Reply(NamedTuple):
    status: int
    warnings: list[str]
    message: str


class Tenant:
    """A namespace of its own, and nodes that no other test uses."""

    lag_seconds = 0

    def __init__(self):
        self.name = f"tenant-{next(_serial)}"
        self.pool = {"pool": self.name}

    def node(self, *, labels=None, **options):
        name = f"secret-node-{next(_serial)}"
        self.create(builders.node(name, labels=self.pool | (labels or {}), **options))
        return name

    def creating(self, item, gives):
        return self._expect(lambda: self.try_create(item), gives)

    def _own(self, item):
        item = copy.deepcopy(item)
        if item["kind"] not in ("Node", "StorageClass"):
            item["metadata"]["namespace"] = self.name
        return item

    def _expect(self, send, check_ids):
        """Wait until the warnings are those of these checks, and return the last."""

        def attempt():
            status, texts, message = send()
            assert status < 300, message
            assert [text.rpartition(" [")[2][:-1] for text in texts] == check_ids.split(), texts
            return texts or [""]

        texts = eventually(attempt, timeout=self.lag_seconds)
        for text in texts:
            assert len(text) <= 145
            # Everything that a tenant must not learn is called secret here, or is an amount.
            assert not re.search(r"secret|\d", text), text
        return texts[-1]


class MemoryTenant(Tenant):
    """Asks the reviewer directly, and stands in for the objects that the webhook would watch."""

    def __init__(self):
        super().__init__()
        self.admission = Admission()
        self._cluster = Cluster()
        self._stored = {}
        self._denied = set()
        self.metrics = WebhookMetrics(checks.WEBHOOK_IDS)
        self._reviewer = Reviewer(self, lambda: Live(self._cluster), self.metrics)

    def create(self, item):
        item = self._stored[item["kind"], item["metadata"]["name"]] = self._own(item)
        self.admission.add(item)
        if item["kind"] in set(Kind):
            self._cluster.apply(Kind(item["kind"]), item)

    def edit(self, kind, name, operations):
        self.create(jsonpatch.apply_patch(self._stored[kind, name], operations))

    def try_create(self, item):
        request = decode(json.dumps(review(self._own(item), namespace=self.name)).encode())
        answer = self._reviewer.answer(request)
        return Reply(403 if answer.refusal else 201, list(answer.warnings), answer.refusal or "")

    def deny(self):
        self._denied.add(self.name)

    def denies(self, namespace):
        return namespace in self._denied


class ServerTenant(Tenant):
    lag_seconds = 30  # The webhook's watches may be behind.

    def __init__(self, api):
        super().__init__()
        self.api = api
        api.create(builders.namespace(self.name))
        eventually(lambda: api.find("ServiceAccount", "default", self.name))

    def node(self, **options):
        name = super().node(**options)
        # Every node is born with a not-ready taint.
        self.api.patch("Node", name, {"spec": {"taints": options.get("taints")}})
        return name

    def create(self, item):
        return self.api.create(self._own(item))

    def edit(self, kind, name, operations):
        self.api.patch(kind, name, operations, self.name, how="json")

    def try_create(self, item):
        path = self.api.path(item["kind"], "", self.name) + _DRY
        return _reply(self.api.send("POST", path, self._own(item)))

    def try_patch(self, kind, name, patch):
        path = self.api.path(kind, name, self.name) + _DRY
        merge = "application/merge-patch+json"
        return _reply(self.api.send("PATCH", path, patch, content_type=merge))

    def patching(self, kind, name, patch, gives):
        return self._expect(lambda: self.try_patch(kind, name, patch), gives)

    def scaling(self, kind, name, replicas, gives):
        return self.patching(kind, f"{name}/scale", {"spec": {"replicas": replicas}}, gives)

    def pods(self, count):
        return eventually(lambda: len(found := self.api.list("Pod", self.name)) == count and found)

    def deny(self):
        label = {"metadata": {"labels": {"berth/node-name": "deny"}}}
        self.api.patch("Namespace", self.name, label)
        eventually(lambda: self.try_create(deployment("probe", node="any")).status == 403)


def _reply(response):
    warnings = [header[7:-1] for header in response.headers.getlist("Warning")]
    return Reply(response.status, warnings, response.json().get("message", ""))
