"""Which nodes a selector or a set of tolerations admits. Several plugins ask."""

import numpy as np

from berth_scheduler.model.constraints import NodeRules, Taint, Toleration, untolerated
from berth_scheduler.model.node import Node
from berth_scheduler.model.selectors import NodeSelector, NodeTerm, Requirement
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.node_table import Domains
from berth_scheduler.state.nodes import Nodes

SOFT_TAINT = "PreferNoSchedule"
_UNNAMED = "\0"  # A value that no requirement lists.


def _admitted(requirement: Requirement, domains: Domains) -> Mask:
    if requirement.operator in ("Gt", "Lt"):
        verdicts = np.array([requirement.admits(value) for value in domains.values])
    else:
        # Host names number in the thousands, so judge once for all values that are not listed.
        verdicts = np.full(len(domains.values), requirement.admits(_UNNAMED))
        for value in (None, *requirement.values):
            if value in domains.code_of:
                verdicts[domains.code_of[value]] = requirement.admits(value)
    return verdicts.take(domains.codes)


def meeting(nodes: Nodes, labels: tuple[Requirement, ...]) -> Mask:
    mask = np.ones(len(nodes), np.bool_)
    for requirement in labels:
        mask &= _admitted(requirement, nodes.domains(requirement.key))
    return mask


def matching_term(nodes: Nodes, term: NodeTerm) -> Mask:
    if term.fault or not (term.labels or term.names):
        return np.zeros(len(nodes), np.bool_)
    mask = meeting(nodes, term.labels)
    for requirement in term.names:
        mask &= _admitted(requirement, nodes.grouped("berth/name", lambda node: node.name))
    return mask


def matching_any(nodes: Nodes, selector: NodeSelector) -> Mask:
    mask = np.zeros(len(nodes), np.bool_)
    for term in selector.terms:
        mask |= matching_term(nodes, term)
    return mask


def unwanted(nodes: Nodes, rules: NodeRules) -> Mask:
    """Nodes that fail a pod's `nodeSelector` or required node affinity."""

    def compute(everyone: Nodes) -> Mask:
        mask = np.zeros(len(everyone), np.bool_)
        for selector in rules.required:
            mask |= ~matching_any(everyone, selector)
        return mask

    return nodes.pick(nodes.memo(("berth/unwanted", rules.required), compute))


def named_nodes(rules: NodeRules) -> set[str] | None:
    """The only nodes that could match, if every term names some, as a DaemonSet's pod does."""
    terms = rules.required[0].terms if rules.required else ()
    names: set[str] = set()
    for term in terms:
        lists = [set(r.values) for r in term.names if r.operator == "In"]
        if not lists:
            return None
        names |= set.intersection(*lists)
    return names if terms else None


def cordoned(nodes: Nodes) -> Mask:
    return nodes.column("berth/cordoned", lambda node: node.unschedulable, np.bool_)


def blocking_taints(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in untolerated(taints, tolerations) if taint.effect != SOFT_TAINT]


def _taints(node: Node) -> tuple[Taint, ...] | None:
    return node.taints or None


def tainted(nodes: Nodes, tolerations: tuple[Toleration, ...]) -> Mask | None:
    """Of all nodes, those with a taint that keeps the pod off. None if there are none."""

    def compute(everyone: Nodes) -> Mask | None:
        codes, sets, _ = everyone.grouped("berth/taints", _taints)
        mask = np.array([bool(blocking_taints(s or (), tolerations)) for s in sets]).take(codes)
        return mask if mask.any() else None

    return nodes.memo(("berth/tainted", tolerations), compute)


def soft_taints(nodes: Nodes, tolerations: tuple[Toleration, ...]) -> Numbers | None:
    """For all nodes, the untolerated PreferNoSchedule taints. None if there are none."""

    def compute(everyone: Nodes) -> Numbers | None:
        codes, sets, _ = everyone.grouped("berth/taints", _taints)
        counts = [
            sum(taint.effect == SOFT_TAINT for taint in untolerated(taints or (), tolerations))
            for taints in sets
        ]
        by_node = np.array(counts, np.float64).take(codes)
        return by_node if by_node.any() else None

    return nodes.memo(("berth/soft taints", tolerations), compute)
