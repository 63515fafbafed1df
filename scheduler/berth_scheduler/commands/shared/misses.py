"""Why each node turns a pod away, and by how much."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct

from berth_scheduler.commands.shared.wording import more_of
from berth_scheduler.engine.filtering import Filters, nominated_ahead
from berth_scheduler.framework.codes import SHORTAGES, Code
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.constraints import CORDON
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.node_resources_fit import fit_of
from berth_scheduler.plugins.shared.node_matching import blocking_taints
from berth_scheduler.state.arrays import Mask, Numbers, Rows
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.view import View

# A reason speaks of several nodes. Most built-in ones are in the past tense, which suits one too.
_SUITS_ONE_NODE = frozenset(Code) - {
    Code.REFUSED,
    Code.UNREADABLE_NODE,
    Code.UNREADABLE_POD,
    Code.VOLUME_LIMIT,
    Code.GANG_DOMAIN,
}


class Rule(Struct, rename="camel", frozen=True):
    plugin: str
    reason: str
    code: str


class NodeGroup(Struct, rename="camel", frozen=True):
    rules: list[Rule]
    nodes: list[str]


class Miss(Struct, rename="camel", frozen=True):
    node: str
    wants: list[str]
    short: dict[str, int]
    """Millicores for `cpu`; bytes or a count for all else."""


class Misses:
    """Every filter's view of every node. Valid until the cluster next changes."""

    def __init__(self, profile: Profile, pod: Pod, cluster: Cluster) -> None:
        self._pod, self._nodes = pod, cluster.nodes
        self.rules: dict[Rule, Mask] = {}
        filters = Filters(profile, pod, cluster)
        # A plugin that refuses outright would hide what the others have to say.
        while filters.refusal:
            plugin, message = filters.refusal
            self.rules[Rule(plugin.name, message, Code.REFUSED)] = np.ones(
                len(cluster.nodes), np.bool_
            )
            if plugin not in profile.filters:
                break
            others = [other for other in profile.filters if other is not plugin]
            profile = dataclasses.replace(profile, filters=others)
            filters = Filters(profile, pod, cluster)
        self.refused = bool(self.rules)
        for plugin, rejection, _ in filters.judge().objections:
            rule = Rule(plugin.name, rejection.reason, rejection.code)
            self.rules[rule] = rejection.mask | self.rules.get(rule, False)

        nominated = nominated_ahead(pod, cluster)
        view = View(cluster.nodes, nominated) if nominated else cluster.nodes
        fit = fit_of(profile)
        self.needs = fit.needs(pod) if fit else {}
        self.free: dict[str, Numbers] = {name: view.free(name) for name in self.needs}

    @cached_property
    def _failing(self) -> Mask:
        """A row for each node and a column for each rule."""
        failing = np.zeros((len(self._nodes), len(self.rules)), np.bool_)
        for column, mask in enumerate(self.rules.values()):
            failing[:, column] = mask
        return failing

    @cached_property
    def feasible(self) -> Mask:
        return ~np.asarray(self._failing.any(axis=1))

    @cached_property
    def nearest(self) -> Rows:
        """The rejected nodes. A failed rule counts as 1, and a shortfall as the share missing."""
        rules = [rule.code not in SHORTAGES for rule in self.rules]
        distance = self._failing[:, rules].sum(axis=1).astype(np.float64)
        for name, need in self.needs.items():
            distance += np.clip(1 - self.free[name] / float(need), 0, 1)
        order = np.lexsort(([node.name for node in self._nodes], distance))
        return order[~self.feasible[order]]

    def rules_at(self, row: int) -> tuple[Rule, ...]:
        return tuple(r for r, fails in zip(self.rules, self._failing[row], strict=True) if fails)

    def short(self, row: int) -> dict[str, int]:
        missing = {name: need - int(self.free[name][row]) for name, need in self.needs.items()}
        return {name: amount for name, amount in missing.items() if amount > 0}

    def groups(self) -> list[NodeGroup]:
        """Nodes that fail the same set of rules, the largest group first."""
        names: dict[tuple[Rule, ...], list[str]] = {}
        for row in self.nearest.tolist():
            names.setdefault(self.rules_at(row), []).append(self._nodes[row].name)
        groups = [NodeGroup(list(rules), sorted(nodes)) for rules, nodes in names.items()]
        return sorted(groups, key=lambda group: -len(group.nodes))

    def miss(self, row: int) -> Miss:
        return Miss(self._nodes[row].name, list(self._wants(row)), self.short(row))

    def _wants(self, row: int) -> Iterator[str]:
        node = self._nodes[row]
        for name, amount in self.short(row).items():
            yield more_of(name, amount)
        for rule in self.rules_at(row):
            if rule.code == Code.TAINT:
                for taint in blocking_taints(node.taints, self._pod.spec.tolerations):
                    if not (node.unschedulable and taint.key == CORDON.key):
                        yield f"has the taint {taint}"
            elif rule.code == Code.CORDONED:
                yield "is cordoned"
            elif rule.code not in SHORTAGES:
                said = rule.reason.removeprefix("node(s) ")
                as_it_is = said == rule.reason or rule.code in _SUITS_ONE_NODE
                yield said if as_it_is else f"is among the nodes that {said}"
