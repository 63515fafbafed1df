"""The spread constraints that apply to a pod, and the nodes that count for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth_scheduler.model.constraints import Spread
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.selectors import Selector
from berth_scheduler.plugins.shared.node_matching import tainted, unwanted
from berth_scheduler.state.arrays import Mask, Numbers, Rows
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.tallies import Matching


def own_constraints(pod: Pod, hard: bool) -> list[Spread]:
    constraints = []
    for spread in pod.spec.spread:
        if spread.hard == hard:
            if spread.label_keys and spread.selector:
                own = {key: pod.labels[key] for key in spread.label_keys if key in pod.labels}
                spread = replace(spread, selector=spread.selector & Selector.of(own))
            constraints.append(spread)
    return constraints


def sibling_selector(pod: Pod, nodes: Nodes) -> Selector | None:
    """What the pod's Services and its controller select, together."""
    objects, owner = nodes.objects, pod.owner
    groups = []
    if objects.services.all:
        groups = objects.selecting(objects.services, pod.namespace, pod.labels)
    controller = None
    if owner and (controllers := objects.controllers.get((owner.api_version, owner.kind))):
        controller = controllers.get(f"{pod.namespace}/{owner.name}")
    selector = None
    for group in (*groups, controller):
        if group and group.selector and group.selector.requirements:
            if selector and group is controller and owner and owner.kind == "ReplicationController":
                # Upstream merges these as maps, so the controller's value for a key wins.
                keys = {requirement.key for requirement in group.selector.requirements}
                selector = Selector(tuple(r for r in selector.requirements if r.key not in keys))
            selector = selector & group.selector if selector else group.selector
    return selector


def peers(pod: Pod, spread: Spread, nodes: Nodes) -> Numbers:
    """The pods that a constraint counts on each node. An empty selector counts none."""
    if spread.selector is None or not spread.selector.requirements:
        return np.zeros(len(nodes))
    return nodes.tally(Matching(spread.selector, frozenset((pod.namespace,)), terminating=False))


def lacking(nodes: Nodes, keys: tuple[str, ...]) -> Mask | None:
    """Of all nodes, those without one of the labels. None if there are none."""

    def compute(everyone: Nodes) -> Mask | None:
        mask: Mask = ~np.logical_and.reduce([everyone.has_label(key) for key in keys])
        return mask if mask.any() else None

    return nodes.memo(("berth/lacking", keys), compute)


class Layout(NamedTuple):
    """The domains of one constraint, over all nodes."""

    codes: Rows
    size: int
    eligible: Mask | None
    """The nodes whose pods count. None is all."""
    occupied: Rows
    """The domains that have such a node."""

    def totals(self, by_node: Numbers) -> Numbers:
        counted = by_node if self.eligible is None else by_node * self.eligible
        return np.bincount(self.codes, counted, self.size).astype(np.float64, copy=False)


def layout(pod: Pod, spread: Spread, needed_keys: Sequence[str] | None, nodes: Nodes) -> Layout:
    """Eligible nodes have all of `needed_keys`. With None, a missing label is an empty one."""
    key, keys = spread.topology_key, needed_keys and tuple(needed_keys)
    rules = pod.spec.node_rules if spread.honors_affinity else None
    tolerations = pod.spec.tolerations if spread.honors_taints else None

    def compute(everyone: Nodes) -> Layout:
        codes, values, code_of = everyone.domains(key)
        if not keys and "" in code_of:
            codes = np.where(codes == 0, code_of[""], codes)
        eligible = np.ones(len(everyone), np.bool_)
        for excluded in (
            lacking(everyone, tuple(keys)) if keys else None,
            unwanted(everyone, rules) if rules else None,
            tainted(everyone, tolerations) if tolerations is not None else None,
        ):
            if excluded is not None:
                eligible &= ~excluded
        occupied = np.flatnonzero(np.bincount(codes[eligible]))
        return Layout(codes, len(values), None if eligible.all() else eligible, occupied)

    return nodes.memo(("berth/spread layout", key, keys, rules, tolerations), compute)
