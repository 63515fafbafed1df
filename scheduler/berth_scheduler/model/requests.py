"""A pod's effective requests, in each of the variants that kube-scheduler uses, and its limits."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from msgspec import Struct

from berth_scheduler.model.quantity import Amounts, Quantity, in_units, is_scalar, thousandths
from berth_scheduler.model.wire import Unreadable, Wire

Quantities = dict[str, Quantity]
_Exact = dict[str, int]  # In thousandths: sums are rounded once, at the end.

CORE_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_HUGE = 2**63 * 1000
_WHEN_MISSING = {"cpu": 100, "memory": 200 * 2**20 * 1000}


class ResourcesWire(Wire):
    requests: Quantities | None = None
    limits: Quantities | None = None


_NO_RESOURCES = ResourcesWire()


class PortWire(Wire):
    host_port: int = 0
    protocol: str = ""
    hostIP: str = ""


class ContainerWire(Wire):
    name: str = ""
    image: str = ""
    resources: ResourcesWire | None = None
    ports: list[PortWire] | None = None
    restart_policy: str | None = None


class ContainerStatusWire(Wire):
    name: str = ""
    resources: ResourcesWire | None = None
    allocated_resources: Quantities | None = None


class Requests(Struct, frozen=True):
    asked: Amounts
    """What the pod needs to find free."""
    held: Amounts
    """What it occupies on its node, which a resize in progress can change."""
    asked_for_score: Amounts
    held_for_score: Amounts
    """The two above as NodeResourcesFit scores them: a missing cpu or memory request is not 0."""


class Limits(Struct, frozen=True):
    total: Amounts
    guaranteed: bool
    """The pod has the QoS class Guaranteed."""


NO_LIMITS = Limits(MappingProxyType({}), guaranteed=False)


def _exact(quantities: Mapping[str, Quantity] | None) -> _Exact:
    return {name: thousandths(q) for name, q in quantities.items()} if quantities else {}


def _sum(first: _Exact, second: _Exact) -> _Exact:
    if not first or not second:
        return first or second
    return first | {name: first.get(name, 0) + amount for name, amount in second.items()}


def _max(first: _Exact, second: _Exact) -> _Exact:
    if not first or not second:
        return first or second
    return first | {name: max(first.get(name, 0), amount) for name, amount in second.items()}


def _total(
    parts: Iterable[tuple[bool, _Exact]], missing: _Exact, pod_level: _Exact, overhead: _Exact
) -> Amounts:
    """`parts` has the containers in starting order, each with whether it keeps running."""
    running: _Exact = {}
    peak: _Exact = {}
    for lasting, requests in parts:
        together = _sum(running, missing | requests)
        if lasting:
            running = together
        else:
            peak = _max(peak, together)
    total = _sum(_max(running, peak) | pod_level, overhead)
    return MappingProxyType(
        {
            name: in_units(name, amount)
            for name, amount in total.items()
            if amount and (name in CORE_RESOURCES or is_scalar(name))
        }
    )


def _pod_level(exact: _Exact) -> _Exact:
    return {
        name: amount
        for name, amount in exact.items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }


def effective_limits(
    containers: list[tuple[bool, ContainerWire]],
    pod_level: ResourcesWire | None,
    overhead: Quantities | None,
) -> Limits:
    written = [(lasting, each.resources or _NO_RESOURCES) for lasting, each in containers]
    if not (pod_level or any(resources.limits for _, resources in written)):
        return NO_LIMITS
    parts = [(lasting, _capped(resources.limits)) for lasting, resources in written]
    whole = _pod_level(_capped(pod_level.limits if pod_level else None))
    limited = {*whole}.union(*(part for _, part in parts))
    # Overhead must not put a limit on a resource that has none.
    extra = {name: amount for name, amount in _exact(overhead).items() if name in limited}
    in_use = pod_level if pod_level and (pod_level.requests or pod_level.limits) else None
    deciding = [in_use] if in_use else [resources for _, resources in written]
    return Limits(_total(parts, {}, whole, extra), all(map(_requests_its_limits, deciding)))


def _capped(limits: Quantities | None) -> _Exact:
    """The only valid quantities that Berth cannot read are huge. No built-in filter needs a limit,
    so such a one must not keep its pod from being placed, or close its node."""
    exact = {}
    for name, quantity in (limits or {}).items():
        try:
            exact[name] = thousandths(quantity)
        except Unreadable:
            exact[name] = _HUGE
    return exact


def _requests_its_limits(resources: ResourcesWire) -> bool:
    requests, limits = _exact(resources.requests), _capped(resources.limits)
    return all(limits.get(name, 0) == requests.get(name) != 0 for name in ("cpu", "memory"))


def effective_requests(
    containers: list[tuple[bool, ContainerWire]],
    pod_level: ResourcesWire | None,
    overhead: Quantities | None,
    statuses: list[ContainerStatusWire],
    resize_infeasible: bool,
) -> Requests:
    reported = {
        status.name: _max(_exact(status.resources.requests), _exact(status.allocated_resources))
        for status in statuses
        if status.resources
    }
    asked, held = [], []
    for lasting, container in containers:
        requests = _exact(container.resources.requests if container.resources else None)
        asked.append((lasting, requests))
        if lasting and container.name in reported:
            requests = _max({} if resize_infeasible else requests, reported[container.name])
        held.append((lasting, requests))

    extra = _exact(overhead)
    whole = _pod_level(_exact(pod_level.requests if pod_level else None))
    plain = _total(asked, {}, whole, extra)
    if not whole and held == asked:
        complete = all("cpu" in part and "memory" in part for _, part in asked)
        scored = plain if complete else _total(asked, _WHEN_MISSING, {}, extra)
        return Requests(plain, plain, scored, scored)

    missing = _WHEN_MISSING
    if whole:
        named = {*whole, *extra}.union(*(part for _, part in held))
        missing = {name: amount for name, amount in missing.items() if name not in named}
    return Requests(
        plain,
        _total(held, {}, whole, extra),
        _total(asked, _WHEN_MISSING, {}, extra),  # Upstream leaves pod-level requests out here.
        _total(held, missing, whole, extra),
    )
