"""Seeded random clusters, and pods to schedule on them, that mix every plugin."""

from dataclasses import dataclass

from tests.parity.generator import nodes, pods, profiles, volumes
from tests.parity.generator.dice import Dice

WAITING = 80


@dataclass
class Scenario:
    """API objects as a user would write them, and a KubeSchedulerConfiguration's profiles."""

    objects: list[dict]
    profiles: list[dict]


def scenario(seed):
    dice = Dice(seed)
    machines = nodes.nodes(dice)
    names = [node["metadata"]["name"] for node in machines]
    storage = volumes.Storage(dice, names)
    configured = profiles.profiles(dice)
    factory = pods.Pods(dice, names, storage, [profile["schedulerName"] for profile in configured])
    placed = [pod for name in names for pod in factory.placed(name)]
    waiting = [factory.waiting() for _ in range(WAITING)]
    objects = [*pods.extra_objects(dice), *machines, *placed, *waiting, *storage.objects]
    return Scenario(objects, configured)
