"""Random pods, placed and waiting, and the objects that they refer to."""

from datetime import UTC, datetime, timedelta

from tests.parity.generator import containers, nodes, peers
from tests.parity.generator.dice import api_object

PRIORITIES = {"scavenger": -10, "batch": 100, "serving": 1000, "urgent": 1_000_000}
OWNERS = ["ReplicaSet", "StatefulSet", "ReplicationController"]
PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
LEAVING = "2099-01-01T00:00:00Z"


def extra_objects(dice):
    for name, labels in peers.NAMESPACES.items():
        yield api_object("Namespace", name, {"labels": labels})
    for name, value in PRIORITIES.items():
        yield api_object("PriorityClass", name, value=value)
    yield api_object("PriorityClass", "patient", value=5000, preemptionPolicy="Never")
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    yield api_object("RuntimeClass", "sandboxed", handler="sandboxed", overhead=overhead)
    for number in range(dice.randint(0, 4)):
        spec = {"clusterIP": "None", "selector": _some_labels(dice)}
        yield api_object("Service", f"service-{number}", _namespace(dice), spec=spec)
    for kind in OWNERS:
        for app in dice.some(peers.LABELS["app"], 0, 2):
            yield _owner(dice, kind, app)
    for number in range(dice.randint(0, 4)):
        # The API server only checks these entries' form, so any pod's name will do.
        disrupted = {f"placed-{dice.randint(1, 30)}": LEAVING for _ in range(dice.randint(0, 4))}
        yield api_object(
            "PodDisruptionBudget",
            f"budget-{number}",
            _namespace(dice),
            spec={"maxUnavailable": 1, "selector": peers.selector(dice)},
            status={"disruptionsAllowed": dice.choice([0, 0, 1, 2]), "disruptedPods": disrupted},
        )


def _namespace(dice):
    return {"namespace": dice.choice(["default"] * 6 + list(peers.NAMESPACES))}


def _some_labels(dice):
    return {key: dice.choice(peers.LABELS[key]) for key in dice.some(peers.LABELS, 0, 2)}


def _owner(dice, kind, app):
    labels = _some_labels(dice) | {"app": app}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "main", "image": "example.com/app:1"}]},
    }
    selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
    return api_object(kind, app, spec={"selector": selector, "template": template})


def _has_ephemeral_volume(spec):
    return any("ephemeral" in volume for volume in spec.get("volumes", []))


class Pods:
    def __init__(self, dice, node_names, storage, scheduler_names):
        self.dice = dice
        self.node_names = node_names
        self.storage = storage
        self.scheduler_names = scheduler_names
        # Each of kube-scheduler's profiles has its own memory of the volumes that it has promised.
        self.volume_scheduler = dice.choice(scheduler_names)
        self.crowding = dice.choice([2, 4, 6, 8])
        # Distinct start times, because kube-scheduler orders equals arbitrarily.
        self.minutes = dice.sample(range(10_000), 1000)
        self.nominees = [*node_names, "departed"]
        self.count = 0
        self.last = None

    def placed(self, node):
        dice = self.dice
        taken = set()
        for _ in range(dice.randint(self.crowding // 3, self.crowding)):
            pod = self._pod("placed", dice.choice([300, 900, 2000, 3000]), required=0.25)
            metadata, spec = pod["metadata"], pod["spec"]
            containers.drop_taken_ports(spec, taken)
            spec["nodeName"] = "departed" if dice.chance(0.02) else node
            self._prioritise(
                spec, ["scavenger", "scavenger", "batch", "batch", "serving", None, None]
            )
            started = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=self.minutes.pop())
            status = pod["status"] = {"startTime": started.strftime("%Y-%m-%dT%H:%M:%SZ")}
            if dice.uses("resize", 0.1):
                status |= containers.resize(dice, spec)
            if dice.chance(0.03):
                status["phase"] = dice.choice(["Succeeded", "Failed"])
            elif dice.uses("terminating", 0.1):
                metadata["deletionTimestamp"] = LEAVING
                if dice.chance(0.6):
                    status["conditions"] = [PREEMPTED]
                    self.nominees += [node] * 5
            if dice.uses("volumes", 0.48):
                spec["volumes"] = self.storage.in_use(metadata)
            yield pod

    def waiting(self):
        """A new pod or, now and then, a replica of the last one."""
        last = self.last
        if last and self.dice.chance(0.12) and not _has_ephemeral_volume(last["spec"]):
            self.count += 1
            return last | {"metadata": last["metadata"] | {"name": f"waiting-{self.count}"}}
        self.last = self._waiting()
        return self.last

    def _waiting(self):
        dice = self.dice
        pod = self._pod("waiting", dice.choice([60, 60, 150, 150, 400, 1200, 4000]), required=0.5)
        metadata, spec = pod["metadata"], pod["spec"]
        spec["schedulerName"] = dice.choice(self.scheduler_names)
        self._prioritise(spec, [*PRIORITIES, "serving", "urgent", "patient", None])
        if dice.uses("selector", 0.1):
            spec["nodeSelector"] = nodes.selector(dice)
        if dice.uses("node affinity", 0.33):
            spec["affinity"]["nodeAffinity"] = nodes.affinity(dice, self.node_names)
        if dice.chance(0.45):
            spec["tolerations"] = dice.several(lambda: nodes.toleration(dice), 4)
        if dice.uses("spread", 0.45):
            spec["topologySpreadConstraints"] = peers.spread(dice, metadata["labels"])
        if dice.uses("volumes", 0.48):
            spec["volumes"] = self.storage.wanted(metadata)
            spec["schedulerName"] = self.volume_scheduler
        # A nominee whose ephemeral claim is a stranger's fails every other pod's attempt.
        if dice.uses("nominated", 0.07) and not _has_ephemeral_volume(spec):
            pod["status"] = {"nominatedNodeName": dice.choice(self.nominees)}
        return pod

    def _prioritise(self, spec, classes):
        if chosen := self.dice.choice(classes):
            spec["priorityClassName"] = chosen

    def _pod(self, prefix, size, required):
        dice = self.dice
        self.count += 1
        labels = peers.labels(dice)
        metadata = {**_namespace(dice), "labels": labels}
        if "app" in labels and dice.chance(0.5):
            kind = dice.choice([*OWNERS, "Job"])
            version = {"Job": "batch/v1", "ReplicationController": "v1"}.get(kind, "apps/v1")
            owner = {"apiVersion": version, "kind": kind, "name": labels["app"], "uid": "owner"}
            metadata["ownerReferences"] = [owner | {"controller": dice.chance(0.9)}]
        affinity = {
            field: peers.affinity(dice, labels, required)
            for field in ["podAffinity", "podAntiAffinity"]
            if dice.uses(field, 0.15)
        }
        spec = containers.containers(dice, size) | {"affinity": affinity}
        return api_object("Pod", f"{prefix}-{self.count}", metadata, spec=spec)
