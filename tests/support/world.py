"""An engine with a hand-wound clock, and an API server that agrees to everything at once."""

import copy
from random import Random

from berth_scheduler.config.defaults import default_profile
from berth_scheduler.engine.decisions import Bind
from berth_scheduler.engine.engine import Engine
from berth_scheduler.model.kinds import Kind, key_of
from berth_scheduler.state.cluster import Cluster

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class World:
    def __init__(self, *objects, plugins=(), seed=0):
        self.now = 0.0
        self.cluster = Cluster()
        self.engine = Engine(
            self.cluster, [default_profile(extra=plugins)], clock=lambda: self.now, rng=Random(seed)
        )
        self.objects = {}
        self.last = {}
        self.apply(*objects)

    def apply(self, *objects):
        for obj in objects:
            kind = Kind(obj["kind"])
            self.objects[kind, key_of(kind, obj)] = obj
            self.cluster.apply(kind, obj)

    def delete(self, *names, kind=Kind.POD):
        for name in names:
            key = name if kind is Kind.NODE else f"default/{name}"
            del self.objects[kind, key]
            self.cluster.delete(kind, key)

    def run(self, confirm=True):
        """Decide for every pod that is due, and return the decisions."""
        made = []
        while (decisions := self.engine.step()) is not None:
            made += decisions
            for decision in decisions:
                self.last[decision.pod.name] = decision
                if confirm and isinstance(decision, Bind):
                    self.confirm(decision)
        return made

    def confirm(self, bind):
        bound = copy.deepcopy(self.objects[Kind.POD, bind.pod.key])
        bound["spec"]["nodeName"] = bind.node_name
        self.apply(bound)

    def node_of(self, name):
        return self.cluster.pods[f"default/{name}"].node_name

    def victims(self):
        return sorted(pod.name for pod in self.cluster.pods.values() if pod.preempted)


def term(labels, key, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key, **fields}


def near(labels, key):
    return {"podAffinity": {REQUIRED: [term(labels, key)]}}


def apart(labels, key):
    return {"podAntiAffinity": {REQUIRED: [term(labels, key)]}}


def spread(labels, key, hard=True, skew=1):
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    return term(labels, key, maxSkew=skew, whenUnsatisfiable=when)
