"""Defaults and bounds for requests and limits: the API's own, and those of a LimitRange."""

from collections.abc import Iterator
from decimal import Decimal

from scheduler.manifests.amounts import amount
from scheduler.manifests.manifest import Object


def containers(spec: Object) -> list[Object]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def default_requests(spec: Object) -> None:
    """A limit with no request is also the request."""
    for container in containers(spec):
        resources = container.setdefault("resources", {})
        _fill(resources, "requests", resources.get("limits", {}))
    whole = spec.get("resources", {})
    if whole.get("limits"):
        summed = _total(spec, "requests")
        _fill(whole, "requests", {n: f"{summed[n]:f}" for n in ("cpu", "memory") if n in summed})
        _fill(whole, "requests", whole["limits"])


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


def breaches(spec: Object, limit_ranges: list[Object]) -> Iterator[str]:
    """Why the API server would refuse these requests and limits."""
    each = [
        (f"container {c.get('name')}", _amounts(c, "requests"), _amounts(c, "limits"))
        for c in containers(spec)
    ]
    for who, requests, limits in each:
        for name in requests.keys() & limits.keys():
            if requests[name] > limits[name]:
                yield f"{who} requests more {name} than its limit"
    for limit_range in limit_ranges:
        requests, limits = (_total(spec, f) | _amounts(spec, f) for f in ("requests", "limits"))
        subjects = {"Container": each, "Pod": [("the pod", requests, limits)]}
        for item in limit_range.get("spec", {}).get("limits", ()):
            for who, requests, limits in subjects.get(item.get("type"), ()):
                for breach in _outside(item, requests, limits):
                    yield f"{who} {breach} of LimitRange {limit_range['metadata'].get('name')}"


def _outside(
    item: Object, requests: dict[str, Decimal], limits: dict[str, Decimal]
) -> Iterator[str]:
    for name, least in item.get("min", {}).items():
        if name not in requests or min(requests[name], limits.get(name, _of(least))) < _of(least):
            yield f"is under the minimum {name} ({least})"
    for name, most in item.get("max", {}).items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > _of(most):
            yield f"is over the maximum {name} ({most})"
    for name, ratio in item.get("maxLimitRequestRatio", {}).items():
        request, limit = requests.get(name), limits.get(name)
        if not request or not limit or limit > request * _of(ratio):
            yield f"is over the {name} limit-to-request ratio ({ratio})"


def _total(spec: Object, field: str) -> dict[str, Decimal]:
    """The most that the containers need at once. A sidecar runs on beside those after it."""
    running: dict[str, Decimal] = {}
    peak: dict[str, Decimal] = {}
    starting = len(spec.get("initContainers", ()))
    for index, container in enumerate(containers(spec)):
        for name, value in _amounts(container, field).items():
            level = running.get(name, 0) + value
            peak[name] = max(peak.get(name, level), level)
            if index >= starting or container.get("restartPolicy") == "Always":
                running[name] = level
    return peak


def _amounts(holder: Object, field: str) -> dict[str, Decimal]:
    return {name: _of(text) for name, text in holder.get("resources", {}).get(field, {}).items()}


def _of(text: str) -> Decimal:
    return amount(text) or Decimal(0)


def _fill(resources: Object, field: str, defaults: Object) -> None:
    if defaults:
        resources[field] = defaults | resources.get(field, {})
