"""Keeps a small cluster a little more than full, and judges it by sums of its own."""

import itertools
from collections import Counter, defaultdict

from tests.support import builders

NODES, NODE_CPU = 10, 4000
GROUP = "scheduling.x-k8s.io/pod-group"


def name_of(item):
    return item["metadata"]["name"]


def node_of(pod):
    return pod["spec"].get("nodeName")


def gang_of(pod):
    return pod["metadata"].get("labels", {}).get(GROUP)


def cpu_of(pod):
    text = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    return int(text[:-1]) if text.endswith("m") else int(text) * 1000


def condition_of(pod):
    conditions = pod["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == "PodScheduled"), {})


def pod_group(name, size):
    kind = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
    return {**kind, "metadata": {"name": name}, "spec": {"minMember": size}}


class Workload:
    """Only this class ever frees room, and it looks first. So it sees every overcommit."""

    def __init__(self, api, random, schedulers):
        self.api = api
        self.random = random
        self.nodes = []
        self.overcommits = {}
        self.gangs_started = set()
        self._schedulers = schedulers
        self._serial = itertools.count()
        api.create(builders.priority_class("urgent", 100))
        for _ in range(NODES):
            self.add_node()

    def add_node(self):
        self.nodes.append(name := f"node-{next(self._serial)}")
        self.api.create(builders.node(name, cpu=f"{NODE_CPU}m"))

    def add_pod(self, name=None):
        cpu = self.random.choice([100, 250, 500, 750, 1000, 1500])
        pod = builders.pod(
            name or f"pod-{next(self._serial)}",
            cpu=f"{cpu}m",
            scheduler=self.random.choice(self._schedulers),
            priority_class_name="urgent" if self.random.random() < 0.15 else None,
        )
        self.api.create(pod)
        return cpu

    def add_gang(self):
        """Members are urgent, so that none is ever preempted and a gap is always Berth's fault."""
        name, size = f"gang-{next(self._serial)}", self.random.randint(2, 5)
        cpu = self.random.choice([250, 500, 1000])
        self.api.create(pod_group(name, size))
        options = {"cpu": f"{cpu}m", "labels": {GROUP: name}, "priority_class_name": "urgent"}
        self.api.create_all(builders.pod(f"{name}-{i}", **options) for i in range(size))
        return size * cpu

    def look(self):
        """The pods, and the room left on each node."""
        pods = self.api.list("pods")
        free = Counter(dict.fromkeys(self.nodes, NODE_CPU))
        for pod in pods:
            if node_of(pod) in free:
                free[node_of(pod)] -= cpu_of(pod)
            # kube-scheduler's own report of a failure has no precondition, and can follow a bind.
            if node_of(pod) and pod["spec"]["schedulerName"] == "berth":
                assert condition_of(pod).get("status") != "False", pod
        for node, room in free.items():
            if room < 0:
                self.overcommits.setdefault(node, {name_of(p) for p in pods if node_of(p) == node})
        return pods, free

    def remove(self, doomed, pods):
        """A gang goes as a whole."""
        gangs = {gang_of(pod) for pod in doomed} - {None}
        names = {name_of(pod) for pod in doomed + [p for p in pods if gang_of(p) in gangs]}
        for gang in sorted(gangs):
            self.api.delete("podgroups", gang)
        for name in sorted(names):
            self.api.send("DELETE", self.api.path("pods", name), {"gracePeriodSeconds": 0})
        return [pod for pod in pods if name_of(pod) not in names]

    def reap(self):
        """Do what kubelets and the pod garbage collector would."""
        pods, free = self.look()
        victims = [pod for pod in pods if "deletionTimestamp" in pod["metadata"]]
        orphans = [pod for pod in pods if node_of(pod) and node_of(pod) not in free]
        return self.remove(victims + orphans, pods)

    def relieve(self):
        """Empty the nodes that were overcommitted, so that the next fault is judged on its own."""
        pods = self.api.list("pods")
        self.remove([pod for pod in pods if node_of(pod) in self.overcommits], pods)
        self.overcommits.clear()

    def churn(self):
        pods = self.reap()
        pods = self.remove(self.random.sample(pods, min(len(pods), 6)), pods)
        demand = sum(map(cpu_of, pods))
        while demand < 1.1 * NODES * NODE_CPU:
            demand += self.add_gang() if self.random.random() < 0.1 else self.add_pod()

    def assert_settled(self, *, whole_gangs):
        self.reap()
        pods, free = self.look()
        gangs = defaultdict(list)
        for pod in pods:
            assert "deletionTimestamp" not in pod["metadata"]
            assert node_of(pod) in (None, *free)
            if gang_of(pod):
                gangs[gang_of(pod)].append(pod)
            if not node_of(pod) and pod["spec"]["schedulerName"] == "berth":
                assert condition_of(pod).get("reason") == "Unschedulable", name_of(pod)
                assert gang_of(pod) or cpu_of(pod) > max(free.values()), f"{name_of(pod)} fits"
        for gang, members in gangs.items():
            waiting = sum(not node_of(pod) for pod in members)
            seats = sum(max(room, 0) // cpu_of(members[0]) for room in free.values())
            assert not waiting or seats < waiting, f"{gang} fits"
            assert not whole_gangs or waiting in (0, len(members)), f"{gang} is partly bound"
            if not waiting:
                self.gangs_started.add(gang)
        return True
