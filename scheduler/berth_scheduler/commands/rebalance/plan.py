"""Finds evictions that are sure to fix an affinity violation or a skewed spread."""

import dataclasses
from collections.abc import Callable, Hashable, Iterator

import numpy as np

from berth_scheduler.commands.rebalance.imbalance import (
    ConstraintIndex,
    SpreadConstraint,
    SpreadCounts,
)
from berth_scheduler.commands.rebalance.movable import Movable, Scope
from berth_scheduler.commands.rebalance.move_trial import MoveTrial
from berth_scheduler.commands.rebalance.result import LeftAlone, Move, RebalancePlan
from berth_scheduler.emulation.owners import Owners, title_of
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod, Spec, Template
from berth_scheduler.plugins.node_affinity import NodeAffinity
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit
from berth_scheduler.plugins.node_unschedulable import NodeUnschedulable
from berth_scheduler.plugins.taint_toleration import TaintToleration
from berth_scheduler.state.arrays import Rows
from berth_scheduler.state.cluster import Cluster

# Bounds on the search, so that a large cluster that cannot be fixed gets a quick answer.
_NODES_PER_PROBLEM = 12
_MOST_FAILED_TRIALS = 500
_MOST_DOMAINS_SHOWN = 8
# What these say of a node does not depend on the pods of other nodes.
_OWN_NODE_FILTERS = (NodeUnschedulable, TaintToleration, NodeAffinity, NodeResourcesFit)

_Subject = Template | SpreadConstraint


def plan_rebalance(
    cluster: Cluster, profile_for: Callable[[str], Profile], owners: Owners, scope: Scope
) -> RebalancePlan:
    """`cluster` is left as it was."""
    with cluster.trial():
        return _Planner(cluster, profile_for, owners, scope).plan()


class _Planner:
    def __init__(
        self,
        cluster: Cluster,
        profile_for: Callable[[str], Profile],
        owners: Owners,
        scope: Scope,
    ) -> None:
        self._cluster, self._scope = cluster, scope
        self._profile_for = profile_for
        self._index = ConstraintIndex(cluster, scope.namespace)
        self._movable = Movable(cluster, self._index, owners, scope)
        self._trial = MoveTrial(cluster, self._index, owners, self._profile_for)
        self._moves: list[Move] = []
        self._failed_trials = 0
        self._open: dict[Hashable, Rows] = {}
        self._problems: dict[_Subject, LeftAlone | None] = {}
        """All that is wrong after the moves so far, with why it stays so once that is known."""

    def plan(self) -> RebalancePlan:
        index, nodes = self._index, self._cluster.nodes
        skews = {
            s: counted.skew for s in index.spread_constraints if (counted := s.count(nodes)).excess
        }
        self._problems = {v.pod.template: None for v in index.violations(index.bound_by_affinity)}
        self._problems |= dict.fromkeys(sorted(skews, key=lambda s: s.spread.max_skew - skews[s]))
        # A move frees room, so what was hopeless before it gets another look.
        made = -1
        while made != len(self._moves):
            made = len(self._moves)
            for subject in list(self._problems):
                while self._may_go_on() and subject in self._problems and self._fix(subject):
                    pass
        verdicts = list(self._problems.values())
        return RebalancePlan(self._moves, list(filter(None, verdicts)), verdicts.count(None))

    def _may_go_on(self) -> bool:
        return (
            len(self._moves) < self._scope.max_moves and self._failed_trials < _MOST_FAILED_TRIALS
        )

    def _fix(self, subject: _Subject) -> bool:
        """Make one move, or record why there is none."""
        if isinstance(subject, SpreadConstraint):
            counted = subject.count(self._cluster.nodes)
            example, problem = subject.example, _skewed(subject, counted)
            candidates = self._crowded(subject, counted)
        else:
            violations = self._index.violations([subject])
            example, problem = violations[0].pod, f"required {violations[0].rule} is not met"
            candidates = self._misplaced([violation.pod for violation in violations])
        why = ""
        for pod, objection in self._screened(candidates):
            if not objection:
                destinations = self._trial.destinations(pod)
                if not isinstance(destinations, str):
                    self._make(pod, destinations, problem)
                    return True
                self._failed_trials += 1
                why = destinations
            why = why or objection
        why = why or "no move would lower it"
        self._problems[subject] = LeftAlone(title_of(example), problem, why)
        return False

    def _screened(self, candidates: Iterator[tuple[Pod, str]]) -> Iterator[tuple[Pod, str]]:
        """Siblings on one node fare alike in a trial, so only the first that may move gets one."""
        tried: set[Hashable] = set()
        for pod, objection in candidates:
            alike = pod.template, pod.node_name
            if alike in tried:
                continue
            if not objection and (held := self._movable.by_state(pod)):
                objection = f"it {held}"
            yield pod, objection
            if not objection:
                tried.add(alike)
                if len(tried) == _NODES_PER_PROBLEM:
                    return

    def _misplaced(self, pods: list[Pod]) -> Iterator[tuple[Pod, str]]:
        if held := self._movable.by_kind(pods[0]):
            yield pods[0], f"it {held}"
        elif not len(self._open_rows(pods[0])):
            yield pods[0], "no node that suits it has room"
        else:
            yield from ((pod, "") for pod in sorted(pods, key=_newest_first))

    def _crowded(
        self, constraint: SpreadConstraint, counted: SpreadCounts
    ) -> Iterator[tuple[Pod, str]]:
        """The pods whose domain has two more than some domain that could take them."""
        index, ranked, most = self._index, [], counted.counts.max()
        emptiest: dict[Spec, float] = {}
        for template in index.counted_by(constraint):
            example = self._cluster.pods[index.pod_keys[template][0]]
            if held := self._movable.by_kind(example):
                yield example, f"it {held}"
                continue
            if (least := emptiest.get(template.spec)) is None:
                targets = counted.at(self._open_rows(example))
                least = emptiest[template.spec] = targets.min(where=targets >= 0, initial=np.inf)
            if least + 2 > most:
                yield example, "no emptier domain has a node that suits it and has room"
                continue
            pods = index.placed(template)
            rows = index.rows(pods)
            in_domain, on_node = counted.at(rows), constraint.by_node(self._cluster.nodes)[rows]
            ranked += [
                (-in_domain[i], -on_node[i], _newest_first(pods[i]), pods[i])
                for i in np.flatnonzero(in_domain >= least + 2).tolist()
            ]
        yield from ((entry[-1], "") for entry in sorted(ranked, key=lambda entry: entry[:3]))

    def _open_rows(self, pod: Pod) -> Rows:
        """The nodes that could take the pod, whatever other nodes hold. It spares most trials."""
        spec = pod.spec
        asked = tuple(spec.requests.asked.items())
        key = spec.scheduler_name, spec.priority, asked, spec.tolerations, spec.node_rules.required
        if (rows := self._open.get(key)) is None:
            profile = self._profile_for(spec.scheduler_name)
            plain = [plugin for plugin in profile.filters if isinstance(plugin, _OWN_NODE_FILTERS)]
            filters = Filters(dataclasses.replace(profile, filters=plain), pod, self._cluster)
            rows = self._open[key] = filters.judge().feasible.nonzero()[0]
        return rows

    def _make(self, pod: Pod, destinations: Rows, reason: str) -> None:
        nodes = self._cluster.nodes
        row_of = {nodes[row].name: row for row in destinations.tolist()}
        names = sorted(row_of)
        self._moves.append(Move(pod.key, pod.uid, title_of(pod), pod.node_name, names, reason))
        self._trial.commit(pod, row_of[names[0]])
        self._open.clear()
        affected = self._index.affected_by(pod)
        in_scope = [t for t in affected.templates if self._scope.namespace in (None, t.namespace)]
        violated = {violation.pod.template for violation in self._index.violations(in_scope)}
        for template in in_scope:
            self._reopen(template, template in violated)
        for constraint in affected.spread_constraints:
            self._reopen(constraint, bool(constraint.count(nodes).excess))

    def _reopen(self, subject: _Subject, wrong: bool) -> None:
        if wrong:
            self._problems[subject] = None
        else:
            self._problems.pop(subject, None)


def _newest_first(pod: Pod) -> tuple[float, str]:
    return -pod.start_time, pod.key


def _skewed(constraint: SpreadConstraint, counted: SpreadCounts) -> str:
    spread, counts = constraint.spread, counted.counts
    key = spread.topology_key.rpartition("/")[2]
    if len(counts) > _MOST_DOMAINS_SHOWN:
        shape = f"{counts.min():.0f} to {counts.max():.0f}"
    else:
        shape = "/".join(f"{count:.0f}" for count in sorted(counts, reverse=True))
    if len(counts) < spread.min_domains:
        shape += f" with fewer than minDomains {spread.min_domains}"
    return f"{key} spread is {shape}, beyond maxSkew {spread.max_skew}"
