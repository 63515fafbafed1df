"""Random scheduler profiles: strategies, plugin arguments, weights and disabled plugins."""

from tests.parity.generator import nodes

SCORES = [
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
]
OPTIONAL = [*SCORES, "NodeUnschedulable", "VolumeZone", "DefaultPreemption"]
RESOURCES = ["cpu", "memory", "ephemeral-storage", nodes.GPU, nodes.HUGE]


def profiles(dice):
    """Two default profiles and two altered ones, so that half of all pods meet the defaults."""
    plain = [{"schedulerName": name} for name in ["berth", "plain"]]
    return plain + [_profile(dice, name) for name in ["tuned", "retuned"]]


def _profile(dice, name):
    arguments = {
        "NodeResourcesFit": _fit(dice),
        "NodeResourcesBalancedAllocation": {
            "resources": [{"name": name, "weight": 1} for name in dice.some(RESOURCES, 1, 5)]
        },
        "InterPodAffinity": {
            "hardPodAffinityWeight": dice.choice([0, 1, 7, 100]),
            "ignorePreferredTermsOfExistingPods": dice.chance(0.4),
        },
        "PodTopologySpread": _spread(dice),
        "NodeAffinity": dice.maybe(0.5, addedAffinity=nodes.affinity(dice, ["n0", "n1"])),
    }
    plugins = {}
    if dice.chance(0.5):
        plugins["score"] = {"enabled": _weighted(dice)}
        if dice.chance(0.4):
            plugins["score"]["disabled"] = [{"name": dice.choice([*SCORES, "*"])}]
    elif dice.chance(0.5):
        plugins["multiPoint"] = {"disabled": [{"name": name} for name in dice.some(OPTIONAL)]}
    elif dice.chance(0.5):
        plugins["multiPoint"] = {"enabled": _weighted(dice)}
    if "multiPoint" not in plugins and dice.chance(0.25):
        # Naming a filter moves it to the front, which changes the reason that a node is given.
        first = dice.choice(["NodeResourcesFit", "InterPodAffinity", "PodTopologySpread"])
        plugins["filter"] = {"enabled": [{"name": first}]}
    chosen = [{"name": name, "args": args} for name, args in arguments.items() if dice.chance(0.6)]
    return {"schedulerName": name, "plugins": plugins, "pluginConfig": chosen}


def _weighted(dice):
    return [
        {"name": name, **dice.maybe(0.85, weight=dice.randint(0, 9))}
        for name in dice.some(SCORES, 1, 4)
    ]


def _fit(dice):
    strategy = {
        "type": dice.choice(["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"])
    }
    if dice.chance(0.7):
        strategy["resources"] = [
            {"name": name, "weight": dice.randint(1, 9)} for name in dice.some(RESOURCES, 1, 4)
        ]
    if strategy["type"] == "RequestedToCapacityRatio":
        shape = [
            {"utilization": utilization, "score": dice.randint(0, 10)}
            for utilization in sorted(dice.some(range(101), 1, 4))
        ]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    return {
        "scoringStrategy": strategy,
        **dice.maybe(0.2, ignoredResources=[nodes.GPU]),
        **dice.maybe(0.2, ignoredResourceGroups=[nodes.NIC.partition("/")[0]]),
    }


def _spread(dice):
    constraints = [
        {
            "topologyKey": key,
            "maxSkew": dice.randint(1, 3),
            "whenUnsatisfiable": dice.choice(["DoNotSchedule", "ScheduleAnyway"]),
        }
        for key in dice.some([nodes.HOST, nodes.ZONE, "rack"], 0, 2)
    ]
    return {"defaultingType": "List", "defaultConstraints": constraints}
