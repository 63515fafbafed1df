"""The args of kube-scheduler's plugins, and the constructor keywords that they become."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from berth_scheduler.config.configuration import Percentage, Whole
from berth_scheduler.errors import FieldError, FieldPath
from berth_scheduler.model.constraints import NodeAffinityWire, SpreadWire
from berth_scheduler.model.wire import StrictWire
from berth_scheduler.plugins.node_resources_fit import Strategy


class Args(StrictWire):
    def keywords(self, at: FieldPath) -> dict[str, Any]:
        """For the plugin's constructor. Raises `FieldError`."""
        return {}


class _ResourceWeight(StrictWire):
    name: str
    weight: Percentage = 0


class _ShapePoint(StrictWire):
    utilization: Percentage = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class _Ratio(StrictWire):
    shape: Annotated[list[_ShapePoint], Meta(min_length=1)]


class _ScoringStrategy(StrictWire):
    type: Strategy
    resources: list[_ResourceWeight] = field(default_factory=list)
    requested_to_capacity_ratio: _Ratio | None = None


def _weights(resources: Sequence[_ResourceWeight]) -> dict[str, int]:
    weights: dict[str, int] = {}
    for resource in resources:
        weights[resource.name] = weights.get(resource.name, 0) + (resource.weight or 1)
    return weights or {"cpu": 1, "memory": 1}


class _FitArgs(Args):
    scoring_strategy: _ScoringStrategy = field(
        default_factory=lambda: _ScoringStrategy("LeastAllocated")
    )
    ignored_resources: list[str] = field(default_factory=list)
    ignored_resource_groups: list[str] = field(default_factory=list)

    def keywords(self, at: FieldPath) -> dict[str, Any]:
        for i, group in enumerate(self.ignored_resource_groups):
            if "/" in group:
                raise FieldError((*at, "ignoredResourceGroups", i), "a group cannot contain /")
        strategy = self.scoring_strategy
        keywords = {
            "strategy": strategy.type,
            "resources": _weights(strategy.resources),
            "ignored_resources": sorted(self.ignored_resources),
            "ignored_resource_groups": sorted(self.ignored_resource_groups),
        }
        if strategy.type != "RequestedToCapacityRatio":
            return keywords
        at = *at, "scoringStrategy", "requestedToCapacityRatio"
        if strategy.requested_to_capacity_ratio is None:
            raise FieldError(at, "required for this type")
        shape = [(p.utilization, p.score) for p in strategy.requested_to_capacity_ratio.shape]
        for i in range(1, len(shape)):
            if shape[i][0] <= shape[i - 1][0]:
                raise FieldError((*at, "shape", i, "utilization"), "must rise from point to point")
        return {**keywords, "shape": shape}


class _BalancedArgs(Args):
    resources: list[_ResourceWeight] = field(default_factory=list)

    def keywords(self, at: FieldPath) -> dict[str, Any]:
        weights = _weights(self.resources)
        if max(weights.values()) > 1:
            raise FieldError((*at, "resources"), "name each resource once, with weight 1")
        return {"resources": list(weights)}


class _NodeAffinityArgs(Args):
    added_affinity: NodeAffinityWire = field(default_factory=NodeAffinityWire)

    def keywords(self, at: FieldPath) -> dict[str, Any]:
        rules = self.added_affinity.read()
        required = [term for selector in rules.required for term in selector.terms]
        for term in *required, *(term for term, _ in rules.preferred):
            if term.fault:
                raise FieldError((*at, "addedAffinity"), term.fault)
        return {"added_affinity": rules}


class _SpreadArgs(Args):
    defaulting_type: Literal["", "System", "List"] = ""
    default_constraints: list[SpreadWire] = field(default_factory=list)

    def keywords(self, at: FieldPath) -> dict[str, Any]:
        at = *at, "defaultConstraints"
        if self.defaulting_type != "List":
            if self.default_constraints:
                raise FieldError(at, "needs defaultingType: List")
            return {}
        seen = set()
        for i, wire in enumerate(self.default_constraints):
            if wire.label_selector is not None:
                raise FieldError((*at, i, "labelSelector"), "not allowed: it comes from each pod")
            if not wire.topology_key:
                raise FieldError((*at, i, "topologyKey"), "cannot be empty")
            if (identity := (wire.topology_key, wire.when_unsatisfiable)) in seen:
                raise FieldError((*at, i), "repeats a topologyKey and whenUnsatisfiable")
            seen.add(identity)
        return {"default_constraints": [wire.read() for wire in self.default_constraints]}


class _PodAffinityArgs(Args):
    hard_pod_affinity_weight: Percentage = 1
    ignore_preferred_terms_of_existing_pods: bool = False

    def keywords(self, at: FieldPath) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__struct_fields__}


class _VolumeBindingArgs(Args):
    bind_timeout_seconds: Whole = 600
    shape: list[_ShapePoint] | None = None

    def keywords(self, at: FieldPath) -> dict[str, Any]:
        if self.shape:
            raise FieldError((*at, "shape"), "scoring by storage capacity is not supported")
        return {"bind_timeout_seconds": self.bind_timeout_seconds}


class _PreemptionArgs(Args):
    min_candidate_nodes_percentage: Percentage = 10
    min_candidate_nodes_absolute: Whole = 100

    def keywords(self, at: FieldPath) -> dict[str, Any]:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise FieldError(
                (*at, "minCandidateNodesAbsolute"), "the two minimums cannot both be 0"
            )
        return {}


class _DynamicResourcesArgs(Args):
    filter_timeout: str = "10s"


BUILTIN_ARGS: dict[str, type[Args]] = {
    "NodeResourcesFit": _FitArgs,
    "NodeResourcesBalancedAllocation": _BalancedArgs,
    "NodeAffinity": _NodeAffinityArgs,
    "PodTopologySpread": _SpreadArgs,
    "InterPodAffinity": _PodAffinityArgs,
    "VolumeBinding": _VolumeBindingArgs,
    "DefaultPreemption": _PreemptionArgs,
    "DynamicResources": _DynamicResourcesArgs,
}
