"""Random nodes, and the pod fields that speak of them: selectors, affinity, tolerations."""

from tests.parity.generator.dice import api_object, requirement

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
GPU = "example.com/gpu"
NIC = "vendor.example/nic"
HUGE = "hugepages-2Mi"

LABELS = {
    ZONE: ["a", "b", "c"],
    REGION: ["north", "south"],
    "rack": ["r1", "r2", "r3", "r4", ""],
    "disk": ["ssd", "hdd"],
    "generation": ["3", "007", "12", "1.5", "1_0", "new"],
}
IMAGES = {
    "example.com/app:1": 40_000_000,
    "example.com/model:2": 2_900_000_000,
    "example.com/db:latest": 610_000_000,
    "example.com:5000/tool:latest": 333_333_333,
    "docker.io/library/nginx:latest": 190_000_000,
    "example.com/etl@sha256:" + "ab" * 32: 950_000_000,
}
TAINT_KEYS = ["dedicated", "example.com/spot", "maintenance"]
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]


def nodes(dice):
    count = dice.choice([2, 4, 6, 8, 10, 10, 12, 12, 14, 14, 16, 18, 20, 24, 34])
    if dice.chance(0.02):
        count = 90  # Above 100, kube-scheduler tries a random sample of nodes for preemption.
    return [_node(dice, f"n{number}") for number in range(count)]


def _node(dice, name):
    labels = {
        key: dice.choice(values)
        for key, values in LABELS.items()
        if not dice.uses("unlabelled", 0.12)
    }
    if not dice.chance(0.03):
        labels[HOST] = "n0" if dice.chance(0.03) else name
    if dice.chance(0.1):
        labels[OLD_ZONE] = dice.choice(LABELS[ZONE])
    taints = [
        {"key": key, "effect": effect, **dice.maybe(0.7, value=dice.choice(["x", "y"]))}
        for key in TAINT_KEYS
        for effect, probability in zip(EFFECTS, [0.04, 0.02, 0.15], strict=True)
        if dice.uses(effect, probability)
    ]
    allocatable = {
        "cpu": dice.choice(["3920m", "4", "7910m", "8", "16", "15.5"]),
        "memory": dice.choice(["8Gi", "15843212Ki", "16G", "32Gi", "33e9"]),
        "pods": dice.choice(["5", "9", *["110"] * 7]),
    }
    for resource, probability, amounts in [
        ("ephemeral-storage", 0.8, ["20Gi", "47093746742"]),
        (GPU, 0.5, ["0", "2", "4", "8"]),
        (NIC, 0.4, ["1", "6"]),
        (HUGE, 0.4, ["128Mi", "1Gi"]),
    ]:
        if dice.chance(probability):
            allocatable[resource] = dice.choice(amounts)
    if dice.chance(0.02):
        del allocatable[dice.choice(["cpu", "memory", "pods"])]
    images = [{"names": [i], "sizeBytes": size} for i, size in IMAGES.items() if dice.chance(0.4)]
    return api_object(
        "Node",
        name,
        {"labels": labels},
        spec={"taints": taints, "unschedulable": dice.uses("cordon", 0.06)},
        status={"capacity": allocatable, "allocatable": allocatable, "images": images},
    )


def toleration(dice):
    effect = dice.maybe(0.5, effect=dice.choice(EFFECTS))
    if dice.chance(0.15):
        return {"operator": "Exists", **effect}
    key = dice.choice([*TAINT_KEYS, "node.kubernetes.io/unschedulable"])
    if dice.chance(0.5):
        return {"key": key, "operator": "Exists", **effect}
    value = dice.choice(["x", "y", ""])
    return {"key": key, "value": value, **dice.maybe(0.5, operator="Equal"), **effect}


def selector(dice):
    key = dice.choice(list(LABELS))
    return {key: dice.choice(LABELS[key])}


def affinity(dice, names):
    rules = {}
    if dice.chance(0.4):
        pinned = dice.chance(0.25)
        rules["requiredDuringSchedulingIgnoredDuringExecution"] = {
            "nodeSelectorTerms": dice.several(lambda: _term(dice, names, pinned))
        }
    if not rules or dice.chance(0.4):
        rules["preferredDuringSchedulingIgnoredDuringExecution"] = dice.several(
            lambda: {"weight": dice.randint(1, 100), "preference": _term(dice, names, False)}, 4
        )
    return rules


def _term(dice, names, pinned):
    def by_name(operator):
        return requirement("metadata.name", operator, dice.choice(names))

    term = {}
    if pinned:
        term["matchFields"] = [by_name("In") for _ in range(dice.choice([1, 1, 1, 1, 2]))]
    elif dice.chance(0.12):
        term["matchFields"] = [by_name(dice.choice(["In", "NotIn", "NotIn"]))]
    if dice.chance(0.3 if term else 0.96):
        term["matchExpressions"] = dice.several(lambda: _expression(dice, integers=not pinned))
    return term


def _expression(dice, integers):
    key = dice.choice(list(LABELS))
    operator = dice.choice(["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"])
    if integers and dice.chance(0.15):
        return requirement("generation", dice.choice(["Gt", "Lt"]), dice.choice(["3", "07", "11"]))
    return requirement(key, operator, *(dice.some(LABELS[key]) if "In" in operator else []))
