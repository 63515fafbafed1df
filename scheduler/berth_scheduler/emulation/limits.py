"""Defaults and bounds for requests and limits: the API's own, and those of a LimitRange."""

from collections.abc import Iterator

from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.quantity import Amounts, amounts, as_quantity, is_exact, thousandths
from berth_scheduler.model.requests import (
    CORE_RESOURCES,
    ContainerWire,
    ResourcesWire,
    effective_requests,
)


def containers(spec: Object) -> list[Object]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def default_requests(spec: Object) -> None:
    """Give a request to each resource that has only a limit, as the API server does."""
    for container in containers(spec):
        resources = container.setdefault("resources", {})
        _fill(resources, "requests", resources.get("limits", {}))
    whole = spec.get("resources", {})
    if whole.get("limits"):
        total = _total(spec, "requests")
        summed = {name: as_quantity(name, total[name]) for name in total.keys() & {"cpu", "memory"}}
        _fill(whole, "requests", whole["limits"] | summed)


def apply_range(spec: Object, limit_range: Object) -> None:
    limits: Object = {}
    requests: Object = {}
    for item in limit_range.get("spec", {}).get("limits", ()):
        if item.get("type") == "Container":
            default = item.get("max", {}) | item.get("default", {})
            limits |= default
            requests |= item.get("min", {}) | default | item.get("defaultRequest", {})
    for container in containers(spec):
        _fill(container["resources"], "limits", limits)
        _fill(container["resources"], "requests", requests)


def violations(spec: Object, limit_ranges: list[Object]) -> Iterator[str]:
    """Why the API server would refuse these requests and limits."""
    each = [
        (f"container {c.get('name')}", _amounts(c, "requests"), _amounts(c, "limits"))
        for c in containers(spec)
    ]
    for who, requests, limits in each:
        for name, request in requests.items():
            if request > limits.get(name, request):
                yield f"{who} requests more {name} than its limit"
            elif is_exact(name) and request != limits.get(name):
                yield f"{who} needs a limit for {name} that equals its request"
            elif "/" not in name and name not in CORE_RESOURCES and not is_exact(name):
                yield f"{who} requests {name}, which is not a resource that Kubernetes knows"
    for limit_range in limit_ranges:
        whole = [{**_total(spec, f), **_amounts(spec, f)} for f in ("requests", "limits")]
        subjects = {"Container": each, "Pod": [("the pod", whole[0], whole[1])]}
        for item in limit_range.get("spec", {}).get("limits", ()):
            for who, requests, limits in subjects.get(item.get("type"), ()):
                for violation in _outside(item, requests, limits):
                    yield f"{who} {violation} of LimitRange {limit_range['metadata'].get('name')}"


def _outside(item: Object, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for name, least in amounts(item.get("min")).items():
        if name not in requests or min(requests[name], limits.get(name, least)) < least:
            yield f"is under the minimum {name} ({item['min'][name]})"
    for name, most in amounts(item.get("max")).items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > most:
            yield f"is over the maximum {name} ({item['max'][name]})"
    for name, ratio in item.get("maxLimitRequestRatio", {}).items():
        request, limit = requests.get(name), limits.get(name)
        if not request or not limit or limit * 1000 > request * thousandths(ratio):
            yield f"is over the {name} limit-to-request ratio ({ratio})"


def _total(spec: Object, field: str) -> Amounts:
    """The pod's peak `requests` or `limits`, with init containers and sidecars counted."""
    init_count = len(spec.get("initContainers", ()))
    parts = [
        (
            index >= init_count or container.get("restartPolicy") == "Always",
            ContainerWire(resources=ResourcesWire(container["resources"].get(field))),
        )
        for index, container in enumerate(containers(spec))
    ]
    return effective_requests(parts, None, None, [], False).asked


def _amounts(holder: Object, field: str) -> dict[str, int]:
    return amounts(holder.get("resources", {}).get(field))


def _fill(resources: Object, field: str, defaults: Object) -> None:
    if defaults:
        resources[field] = defaults | resources.get(field, {})
