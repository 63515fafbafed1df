"""Random rules about other pods: label selectors, topology spread and inter-pod affinity."""

from tests.parity.generator.dice import requirement
from tests.parity.generator.nodes import HOST, REGION, ZONE

NAMESPACES = {"default": {}, "shop": {"team": "web", "env": "prod"}, "lab": {"team": "ml"}}
LABELS = {
    "app": ["api", "db", "cache", "etl"],
    "tier": ["front", "back"],
    "revision": ["1", "2"],
}
TOPOLOGIES = [HOST, HOST, HOST, ZONE, ZONE, "rack", REGION]


def labels(dice):
    return {
        key: dice.choice(values)
        for key, values in LABELS.items()
        if dice.chance(0.93 if key == "app" else 0.6)
    }


def selector(dice, own=None):
    """A label selector, which often selects the pod that has the labels `own`."""
    if dice.chance(0.04):
        return dice.choice([{}, None])
    if own and "app" in own and dice.chance(0.55):
        return {"matchLabels": {"app": own["app"]}}
    if dice.chance(0.55):
        keys = ["app", "tier"] if dice.chance(0.3) else ["app"]
        return {"matchLabels": {key: dice.choice(LABELS[key]) for key in keys}}

    def expression():
        key = dice.choice(["app", "tier"])
        operator = dice.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        return requirement(key, operator, *(dice.some(LABELS[key]) if "In" in operator else []))

    return {"matchExpressions": dice.several(expression)}


def spread(dice, own):
    constraints = {}
    for _ in range(dice.choice([1, 1, 2, 2, 3])):
        key, action = dice.choice(TOPOLOGIES), dice.choice(["DoNotSchedule", "ScheduleAnyway"])
        constraint = constraints[key, action] = {
            "topologyKey": key,
            "whenUnsatisfiable": action,
            "maxSkew": dice.choice([1, 1, 1, 2, 3]),
            "labelSelector": selector(dice, own),
            **dice.maybe(0.3, nodeAffinityPolicy=dice.choice(["Honor", "Ignore"])),
            **dice.maybe(0.3, nodeTaintsPolicy=dice.choice(["Honor", "Honor", "Ignore"])),
        }
        if action == "DoNotSchedule" and dice.chance(0.25):
            constraint["minDomains"] = dice.choice([1, 2, 3, 4, 8])
        if constraint["labelSelector"] is not None and dice.chance(0.2):
            constraint["matchLabelKeys"] = ["revision"]
    return list(constraints.values())


def affinity(dice, own, required):
    """The rules of a podAffinity or a podAntiAffinity; `required` is the share of hard ones."""
    rules = {}
    if dice.chance(required):
        rules["requiredDuringSchedulingIgnoredDuringExecution"] = dice.several(
            lambda: _term(dice, own)
        )
    if not rules or dice.chance(0.3):
        rules["preferredDuringSchedulingIgnoredDuringExecution"] = dice.several(
            lambda: {"weight": dice.randint(1, 100), "podAffinityTerm": _term(dice, own)}, 3
        )
    return rules


def _term(dice, own):
    term = {"topologyKey": dice.choice(TOPOLOGIES), "labelSelector": selector(dice, own)}
    if dice.chance(0.2):
        term["namespaces"] = dice.some(NAMESPACES)
    if dice.chance(0.2):
        # NotIn or DoesNotExist alone is a departure, which has its own test.
        not_web = [requirement("team", "Exists"), requirement("team", "NotIn", "web")]
        term["namespaceSelector"] = dice.choice(
            [
                {},
                {"matchLabels": {"team": dice.choice(["web", "ml", "nobody"])}},
                {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
                {"matchExpressions": not_web},
            ]
        )
    if term["labelSelector"] is not None and dice.chance(0.15):
        term[dice.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["revision"]
    return term
