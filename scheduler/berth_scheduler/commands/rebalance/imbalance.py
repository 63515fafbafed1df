"""The two things that rebalancing lowers: affinity violations, and skew beyond `maxSkew`."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth_scheduler.engine.filtering import Filters
from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.constraints import PodTerm, Spread
from berth_scheduler.model.pod import Pod, Template
from berth_scheduler.plugins.inter_pod_affinity import InterPodAffinity
from berth_scheduler.plugins.shared.node_matching import unwanted
from berth_scheduler.plugins.shared.spread_domains import Layout, layout, own_constraints, peers
from berth_scheduler.state.arrays import Mask, Numbers, Rows
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.key_index import KeyIndex
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.view import PodDelta, View

_AMONG_PODS = Profile.of("affinity", [InterPodAffinity()])
_OWN_RULES: dict[str, str] = {
    Code.POD_AFFINITY: "pod affinity",
    Code.POD_ANTI_AFFINITY: "pod anti-affinity",
}


class SpreadCounts(NamedTuple):
    """How one constraint's pods lie over its domains."""

    domains: Layout
    totals: Numbers
    """By domain code."""
    excess: int
    """Over every pair of domains, how far their difference exceeds `maxSkew`.

    Unlike the skew itself, it falls with each step from 3/3/0/0 to 2/2/1/1.
    """
    skew: int

    @property
    def counts(self) -> Numbers:
        return self.totals[self.domains.occupied]

    def at(self, rows: Rows) -> Numbers:
        """The count of each node's domain, or -1 where a pod would not count."""
        counts, eligible = self.totals[self.domains.codes[rows]], self.domains.eligible
        return counts if eligible is None else np.where(eligible[rows], counts, -1)


class SpreadConstraint:
    """One topology spread constraint, shared by all the pods that carry it."""

    def __init__(self, example: Pod, spread: Spread, keys: tuple[str, ...]) -> None:
        self.example, self.spread, self._keys = example, spread, keys

    def selects(self, pod: Pod) -> bool:
        selector = self.spread.selector
        same_namespace = pod.namespace == self.example.namespace
        return same_namespace and selector is not None and selector.matches(pod.labels)

    def by_node(self, nodes: Nodes) -> Numbers:
        return peers(self.example, self.spread, nodes)

    def count(self, nodes: Nodes) -> SpreadCounts:
        domains = layout(self.example, self.spread, self._keys, nodes)
        totals = domains.totals(self.by_node(nodes))
        counts = totals[domains.occupied]
        if len(counts) < self.spread.min_domains:  # The scheduler then takes the least to be 0.
            counts = np.append(counts, 0)
        skew = int(counts.max() - counts.min())
        if skew <= self.spread.max_skew:
            return SpreadCounts(domains, totals, 0, skew)
        repeats = np.bincount(counts.astype(np.intp))
        levels = repeats.nonzero()[0]
        beyond = np.maximum(levels[:, None] - levels - self.spread.max_skew, 0)
        return SpreadCounts(domains, totals, int(repeats[levels] @ beyond @ repeats[levels]), skew)


class Violation(NamedTuple):
    pod: Pod
    rule: str


class Affected(NamedTuple):
    """All that the move of one pod can change."""

    spread_constraints: list[SpreadConstraint]
    templates: list[Template]
    """Its own, and those whose required pod affinity or anti-affinity selects it."""


class ConstraintIndex:
    """The constraints of a cluster's running pods. It stays true while pods only change nodes."""

    def __init__(self, cluster: Cluster, namespace: str | None) -> None:
        """Pods outside `namespace` are not examined, but their affinity is still looked after."""
        self._cluster = cluster
        self._row_of = {node.name: row for row, node in enumerate(cluster.nodes)}
        by_template: dict[Template, list[str]] = defaultdict(list)
        for key, pod in cluster.pods.items():
            by_template[pod.template].append(key)
        # `cluster.pods` has no order, and the plan must not depend on one.
        for keys in by_template.values():
            keys.sort()
        self.pod_keys = dict(sorted(by_template.items(), key=lambda item: item[1][0]))
        """The keys of unfinished pods, placed or not."""
        self.spread_constraints: list[SpreadConstraint] = []
        self.bound_by_affinity: list[Template] = []
        self._spread_constraints: KeyIndex[SpreadConstraint] = KeyIndex()
        self._terms: KeyIndex[tuple[PodTerm, Template]] = KeyIndex()
        self._by_label: dict[Hashable, list[Template]] = defaultdict(list)
        seen: set[Hashable] = set()
        for template, keys in self.pod_keys.items():
            if template.terminating:
                continue
            spec = template.spec
            terms = {*spec.pod_rules.affinity, *spec.pod_rules.anti_affinity}
            for term in terms:
                self._terms.add((term, template), term.index_keys())
            if namespace in (None, template.namespace):
                for label in (None, *template.labels.items()):
                    self._by_label[template.namespace, label].append(template)
                if terms or spec.node_rules.required:
                    self.bound_by_affinity.append(template)
                if spec.spread and spec not in seen:
                    if not any(spread.label_keys for spread in spec.spread):
                        seen.add(spec)
                    self._add_spread_constraints(cluster.pods[keys[0]], seen)

    def _add_spread_constraints(self, pod: Pod, seen: set[Hashable]) -> None:
        for hard in (True, False):
            constraints = own_constraints(pod, hard)
            keys = tuple([spread.topology_key for spread in constraints])
            for spread in constraints:
                rules = pod.spec.node_rules.required if spread.honors_affinity else None
                tolerations = pod.spec.tolerations if spread.honors_taints else None
                identity = pod.namespace, spread, keys, rules, tolerations
                if spread.selector and identity not in seen:
                    seen.add(identity)
                    constraint = SpreadConstraint(pod, spread, keys)
                    self.spread_constraints.append(constraint)
                    self._spread_constraints.add(constraint, spread.selector.index_keys())

    def placed(self, template: Template) -> list[Pod]:
        """Those on a node that exists."""
        pods = map(self._cluster.pods.__getitem__, self.pod_keys.get(template, ()))
        return [pod for pod in pods if pod.node_name in self._row_of]

    def rows(self, pods: Sequence[Pod]) -> Rows:
        return np.array([self._row_of[pod.node_name] for pod in pods], np.intp)

    def counted_by(self, constraint: SpreadConstraint) -> list[Template]:
        namespace, selector = constraint.example.namespace, constraint.spread.selector
        assert selector is not None
        lists = (
            [template for label in keys for template in self._by_label.get((namespace, label), ())]
            for keys in selector.index_keys() or [(None,)]
        )
        return [t for t in min(lists, key=len) if selector.matches(t.labels)]

    def violations(self, templates: Iterable[Template]) -> list[Violation]:
        """Their pods whose own required affinity would now keep them off their node."""
        # Each pod of a StatefulSet has its own template. Grouping by spec judges them together.
        alike: dict[Hashable, list[Pod]] = defaultdict(list)
        for template in templates:
            self_affine = (
                term.selects(template.labels) for term in template.spec.pod_rules.affinity
            )
            alike[template.spec, *self_affine] += self.placed(template)
        found: dict[str, Violation] = {}
        for pods in filter(None, alike.values()):
            for rule, broken in self._broken_rules(pods):
                for position in broken.nonzero()[0].tolist():
                    found.setdefault(pods[position].key, Violation(pods[position], rule))
        return list(found.values())

    def _broken_rules(self, pods: list[Pod]) -> Iterator[tuple[str, Mask]]:
        cluster, pod, rows = self._cluster, pods[0], self.rows(pods)
        if pod.spec.node_rules.required:
            yield "node affinity", unwanted(cluster.nodes, pod.spec.node_rules)[rows]
        if pod.spec.pod_rules.affinity or pod.spec.pod_rules.anti_affinity:
            # Each row is judged without its own pod.
            id_of = cluster.pod_index.id_of
            ids = np.array([id_of(each.template) for each in pods], np.intp)
            without = PodDelta(-1, np.arange(len(pods)), ids, pods.__getitem__)
            view = View(cluster.subset(rows), without)
            # Other pods' terms are not in question here, and without labels the pod matches few,
            # which saves their tallies. Its own affinity needs the labels, to see if it matches.
            bare = pod if pod.spec.pod_rules.affinity else replace(pod, labels={})
            filters = Filters(_AMONG_PODS, bare, cluster)
            for objection in () if filters.refusal else filters.judge_view(view, None).objections:
                if rule := _OWN_RULES.get(objection.rejection.code):
                    yield rule, objection.rejection.mask

    def affected_by(self, pod: Pod) -> Affected:
        spread_constraints = self._spread_constraints.candidates(pod.labels.items())
        templates = [pod.template, *(template for _, template in self._terms_selecting(pod))]
        return Affected(
            [s for s in spread_constraints if s.selects(pod)], list(dict.fromkeys(templates))
        )

    def _terms_selecting(self, pod: Pod) -> list[tuple[PodTerm, Template]]:
        labels = self._cluster.objects.namespace_labels(pod.namespace)
        return [
            (term, template)
            for term, template in self._terms.candidates(pod.labels.items())
            if term.covers(pod.namespace, labels) and term.selects(pod.labels)
        ]

    def distinct_rows(self, rows: Rows, pod: Pod, affected: Affected) -> Rows:
        """One of `rows` for each effect that `pod`, now on no node, can have by landing there."""
        nodes = self._cluster.nodes
        effects = [constraint.count(nodes).at(rows) for constraint in affected.spread_constraints]
        effects.append(unwanted(nodes, pod.spec.node_rules)[rows].astype(np.float64))
        for term, template in self._terms_selecting(pod):
            # Landing in any domain that holds no pod with this term has the same effect on it.
            codes = nodes.domains(term.topology_key).codes
            watched = np.isin(codes[rows], [0, *codes[self.rows(self.placed(template))]])
            effects.append(np.where(watched, codes[rows], -1).astype(np.float64))
        table = np.stack(effects)
        if (table == table[:, :1]).all():
            return rows[:1]
        return rows[np.sort(np.unique(table, axis=1, return_index=True)[1])]
