from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection, Scores
from berth_scheduler.framework.retries import Change, PodEvent, Retry, node_relabelled
from berth_scheduler.model.constraints import PodTerm
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod, Template
from berth_scheduler.model.selectors import IndexKeys, Requirement, Selector
from berth_scheduler.plugins.shared.scaling import stretched
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.tallies import Matching, Tally

_NOTHING = Selector((Requirement("", "In"),))


class _Repelling(Struct, frozen=True):
    """Pods that have one of these terms as required anti-affinity."""

    terms: frozenset[PodTerm]

    def weight(self, pod: Template) -> float:
        return not self.terms.isdisjoint(pod.spec.pod_rules.anti_affinity)

    def index_keys(self) -> list[IndexKeys]:
        return [tuple(self.terms)]


class _Attracting(_Repelling, frozen=True):
    """The weight that pods give these terms, as a preference or as required affinity."""

    required_weight: int

    def weight(self, pod: Template) -> float:
        rules = pod.spec.pod_rules
        preferred = sum(weight for term, weight in rules.preferred if term in self.terms)
        return preferred + self.required_weight * sum(t in self.terms for t in rules.affinity)


def _namespaces(term: PodTerm, nodes: Nodes) -> frozenset[str] | None:
    selector = term.namespace_selector
    if selector is None:
        return term.namespaces
    if not selector.requirements:
        return None

    def selected(names: Iterable[str]) -> frozenset[str]:
        return frozenset(n for n in names if selector.matches(nodes.objects.namespace_labels(n)))

    listed = nodes.memo(
        ("berth/namespaces", selector),
        lambda _: selected(nodes.objects.namespaces.all),
        [Kind.NAMESPACE],
    )
    return term.namespaces | listed | selected(nodes.unlisted_namespaces())


def _matching(terms: Sequence[PodTerm], nodes: Nodes) -> Matching:
    """The pods that match all of the terms."""
    selector, namespaces = terms[0].selector or _NOTHING, _namespaces(terms[0], nodes)
    for term in terms[1:]:
        selector &= term.selector or _NOTHING
        if (more := _namespaces(term, nodes)) is not None:
            namespaces = more if namespaces is None else namespaces & more
    return Matching(selector, namespaces)


def _by_key(terms: Iterable[PodTerm]) -> list[tuple[str, frozenset[PodTerm]]]:
    grouped: dict[str, list[PodTerm]] = {}
    for term in terms:
        grouped.setdefault(term.topology_key, []).append(term)
    return [(key, frozenset(group)) for key, group in grouped.items()]


class _Presence:
    """A tally summed over each topology domain. Nodes without the label are in none."""

    def __init__(self, tally: Tally, key: str, nodes: Nodes) -> None:
        self._tally = tally
        self._codes, values, _ = nodes.domains(key)
        sums = np.bincount(self._codes, nodes.tally(tally), len(values))
        self.totals: Numbers = sums.astype(np.float64, copy=False)
        self.totals[0] = 0

    def by_node(self, weight: int = 1) -> Numbers:
        return (self.totals if weight == 1 else self.totals * weight).take(self._codes)

    def labelled(self, view: Nodes) -> Mask:
        mask: Mask = view.pick(self._codes) != 0
        return mask

    def found(self, view: Nodes) -> Mask:
        codes, change = view.pick(self._codes), view.change(self._tally)
        if change is None:
            return (self.totals > 0).take(codes)
        return (self.totals.take(codes) + change > 0) & self.labelled(view)


class InterPodAffinity(Plugin):
    weight = 2
    normalized = True
    repeatable = True

    def __init__(
        self,
        hard_pod_affinity_weight: int = 1,
        ignore_preferred_terms_of_existing_pods: bool = False,
    ) -> None:
        self._required_weight = hard_pod_affinity_weight
        self._needs_own_preference = ignore_preferred_terms_of_existing_pods

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        rules, repelling = pod.spec.pod_rules, nodes.terms_selecting(pod, repelling=True)
        if not (rules.affinity or rules.anti_affinity or repelling):
            return None
        theirs = [_Presence(_Repelling(terms), key, nodes) for key, terms in _by_key(repelling)]
        if not (rules.affinity or rules.anti_affinity or any(p.totals.any() for p in theirs)):
            return None
        unmet = self._affinity(pod, nodes) if rules.affinity else None
        ours = [
            _Presence(_matching([t], nodes), t.topology_key, nodes) for t in rules.anti_affinity
        ]

        def check(view: Nodes) -> Iterable[Rejection]:
            if unmet:
                yield from unmet(view)
            for presence in ours:
                reason = "node(s) didn't match pod anti-affinity rules"
                yield Rejection(presence.found(view), reason, True, code=Code.POD_ANTI_AFFINITY)
            for presence in theirs:
                reason = "node(s) didn't satisfy existing pods anti-affinity rules"
                yield Rejection(
                    presence.found(view), reason, True, code=Code.EXISTING_ANTI_AFFINITY
                )

        return check

    def _affinity(self, pod: Pod, nodes: Nodes) -> Check:
        terms = pod.spec.pod_rules.affinity
        peers = _matching(terms, nodes)
        presences = [_Presence(peers, term.topology_key, nodes) for term in terms]
        marks = sum(presence.totals.sum() for presence in presences)
        labels = nodes.objects.namespace_labels(pod.namespace)
        own_peer = all(t.covers(pod.namespace, labels) and t.selects(pod.labels) for t in terms)

        def check(view: Nodes) -> Iterable[Rejection]:
            met = np.logical_and.reduce([presence.found(view) for presence in presences])
            change = view.change(peers)
            if own_peer and (not marks or change is not None):
                # A pod that matches its own affinity may go anywhere while no other pod does.
                # Otherwise the first replica could never start.
                first = True if change is None else marks + change * len(terms) == 0
                met |= first & np.logical_and.reduce([p.labelled(view) for p in presences])
            yield Rejection(~met, "node(s) didn't match pod affinity rules", code=Code.POD_AFFINITY)

        return check

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        rules, namespace, labels = pod.spec.pod_rules, pod.namespace, pod.labels

        def repelled_it(change: Change) -> bool:
            return any(
                term.selects(labels) and term.covers(namespace, namespace_labels)
                for term in change.old.spec.pod_rules.anti_affinity
            )

        namespace_labels = nodes.objects.namespace_labels(namespace)
        yield Retry(Kind.NODE, node_relabelled)
        yield Retry(Kind.NAMESPACE)
        yield Retry(PodEvent.REMOVED, repelled_it)
        for term in (*rules.affinity, *rules.anti_affinity):
            yield Retry(PodEvent.REMOVED, index_keys=term.index_keys())
        if rules.affinity:
            yield Retry(PodEvent.ADDED, index_keys=rules.affinity[0].index_keys())

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        preferred = pod.spec.pod_rules.preferred
        if self._needs_own_preference and not preferred:
            return None
        attracting = nodes.terms_selecting(pod, repelling=False)
        if not (preferred or attracting):
            return None
        pulls: list[tuple[Tally, str, int]] = [
            (_matching([term], nodes), term.topology_key, weight) for term, weight in preferred
        ]
        pulls += [
            (_Attracting(terms, self._required_weight), key, 1)
            for key, terms in _by_key(attracting)
        ]
        raw = None
        for tally, key, weight in pulls:
            part = _Presence(tally, key, nodes).by_node(weight)
            raw = part if raw is None else np.add(raw, part, out=raw)
        return None if raw is None else stretched(raw, nodes)
