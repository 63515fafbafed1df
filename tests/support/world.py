"""The driver, for tests that set the clock and delete the victims themselves."""

import copy
from dataclasses import replace
from datetime import UTC, datetime
from math import inf

from berth_scheduler.config import policy_of
from berth_scheduler.config.defaults import default_profile
from berth_scheduler.emulation.driver import Driver
from berth_scheduler.model.kinds import Kind, key_of, kind_of
from berth_scheduler.state.cluster import Cluster

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class World(Driver):
    def __init__(self, *objects, plugins=(), seed=0, profiles=None):
        profiles = profiles or [default_profile(extra=plugins)]
        super().__init__(Cluster(), profiles, seed=seed, stop_seconds=inf, on_decision=self._note)
        self.epoch = 0.0
        self.objects = {}
        self.last = {}
        self._made = []
        self.apply(*objects)

    def apply(self, *objects):
        for obj in objects:
            kind = kind_of(obj)
            self.objects[kind, key_of(kind, obj)] = obj
            self.cluster.apply(kind, obj)

    def delete(self, *names, kind=Kind.POD):
        for name in names:
            key = name if kind is Kind.NODE else f"default/{name}"
            del self.objects[kind, key]
            self.cluster.delete(kind, key)

    def run(self, confirm=True):
        """Decide for every pod that is due, and return the decisions."""
        self.bind_seconds = 0 if confirm else inf
        while self.step():
            pass
        made, self._made = self._made, []
        return made

    def _note(self, decision):
        self._made.append(decision)
        self.last[decision.pod.name] = decision

    def confirm(self, bind):
        bound = copy.deepcopy(self.objects[Kind.POD, bind.pod.key])
        bound["spec"]["nodeName"] = bind.node_name
        self.apply(bound)

    def node_of(self, name):
        return self.cluster.pods[f"default/{name}"].node_name

    def victims(self):
        return sorted(pod.name for pod in self.cluster.pods.values() if pod.preempted)


def stamp(seconds):
    """The time on a World's clock, as the API writes it."""
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def profiles_with(plugins=()):
    """`profile_for` of the default policy, with these plugins added."""
    return replace(policy_of({}), profiles=(default_profile(extra=plugins),)).profile_for


def term(labels, key, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key, **fields}


def near(labels, key):
    return {"podAffinity": {REQUIRED: [term(labels, key)]}}


def apart(labels, key):
    return {"podAntiAffinity": {REQUIRED: [term(labels, key)]}}


def spread(labels, key, hard=True, skew=1):
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    return term(labels, key, maxSkew=skew, whenUnsatisfiable=when)
