"""The generator's source of chance, and the shape of an API object."""

import random

API_VERSIONS = {
    "CSIDriver": "storage.k8s.io/v1",
    "CSINode": "storage.k8s.io/v1",
    "CSIStorageCapacity": "storage.k8s.io/v1",
    "StorageClass": "storage.k8s.io/v1",
    "VolumeAttachment": "storage.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "RuntimeClass": "node.k8s.io/v1",
}

# The last two filters decide little unless those before them let most pods through.
_ABOUT_PEERS = {
    **dict.fromkeys(["volumes", "ports", "devices", "selector", "cordon"], 0.1),
    **dict.fromkeys(["podAffinity", "podAntiAffinity", "nominated"], 3),
    **dict.fromkeys(["spread", "terminating"], 1.7),
}


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self._emphasis = dict(_ABOUT_PEERS) if seed % 6 == 5 else {}

    def chance(self, probability):
        return self.random() < probability

    def uses(self, feature, probability):
        """Like `chance`, but each cluster plays some features up and others down.

        With every feature equally common, the early filters would hide the late ones.
        """
        if feature not in self._emphasis:
            self._emphasis[feature] = self.choice([0.2, 0.6, 1, 2.2])
        return self.chance(probability * self._emphasis[feature])

    def some(self, items, least=1, most=2):
        return self.sample(list(items), min(len(items), self.randint(least, most)))

    def several(self, make, most=2):
        return [make() for _ in range(max(1, self.randint(0, most)))]

    def maybe(self, probability, **fields):
        return fields if self.chance(probability) else {}


def api_object(kind, name, metadata=None, **body):
    return {
        "apiVersion": API_VERSIONS.get(kind, "v1"),
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        **body,
    }


def requirement(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}
