"""Judges placements by plain sums over API objects, with none of the scheduler's code.

It knows the hard rules that the workloads use: resources, zone spread and host anti-affinity.
"""

import functools
from collections import Counter, defaultdict

from kubernetes.utils import parse_quantity

_amount = functools.cache(parse_quantity)


def requests(pod):
    total = Counter(pods=1)
    for container in pod["spec"]["containers"]:
        for resource, text in container.get("resources", {}).get("requests", {}).items():
            total[resource] += _amount(text)
    return total


def room_left(nodes, pods):
    """Each node's allocatable, less the requests of its pods."""
    room = {
        node["metadata"]["name"]: Counter(
            {name: _amount(text) for name, text in node["status"]["allocatable"].items()}
        )
        for node in nodes
    }
    for pod in pods:
        if name := pod["spec"].get("nodeName"):
            room.setdefault(name, Counter()).subtract(requests(pod))
    return room


def overcommitted(room):
    for node, left in room.items():
        yield from (f"{node} is short of {name}" for name, amount in left.items() if amount < 0)


def fits(pod, room):
    wanted = requests(pod).items()
    return any(all(left[name] >= amount for name, amount in wanted) for left in room.values())


def broken_rules(nodes, pods):
    pods = [pod for pod in pods if pod["spec"].get("nodeName")]
    labels = {node["metadata"]["name"]: node["metadata"]["labels"] for node in nodes}
    by_label = defaultdict(dict)
    for pod in pods:
        for pair in pod["metadata"].get("labels", {}).items():
            by_label[pair][pod["metadata"]["name"]] = pod["spec"]["nodeName"]

    @functools.cache
    def domains(key):
        return {each[key] for each in labels.values()}

    @functools.cache
    def pod_index(key, selector):
        matching = set.intersection(*(set(by_label[pair].items()) for pair in selector))
        return Counter(labels[node][key] for _, node in matching)

    def count(rule):
        return pod_index(rule["topologyKey"], tuple(rule["labelSelector"]["matchLabels"].items()))

    for pod in pods:
        name, spec = pod["metadata"]["name"], pod["spec"]
        for rule in spec.get("topologySpreadConstraints", ()):
            if rule["whenUnsatisfiable"] == "DoNotSchedule":
                counts = [count(rule)[domain] for domain in domains(rule["topologyKey"])]
                if max(counts) - min(counts) > rule["maxSkew"]:
                    yield f"{name} is in a group that is skewed"
        apart = spec.get("affinity", {}).get("podAntiAffinity", {})
        for rule in apart.get("requiredDuringSchedulingIgnoredDuringExecution", ()):
            own = pod["metadata"].get("labels", {}).items()
            itself = rule["labelSelector"]["matchLabels"].items() <= own
            if count(rule)[labels[spec["nodeName"]][rule["topologyKey"]]] > itself:
                yield f"{name} is beside a pod that it must avoid"
