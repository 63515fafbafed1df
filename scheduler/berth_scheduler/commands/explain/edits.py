"""Changes that might bring a pod and a node together. Whether they do is the engine's to say."""

from collections.abc import Iterator
from typing import NamedTuple

from berth_scheduler.commands.explain.result import JsonPatch, SuggestedChange
from berth_scheduler.commands.shared.wording import resource_noun
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.constraints import CORDON
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.quantity import amounts, as_quantity, is_exact
from berth_scheduler.plugins.shared.node_matching import blocking_taints
from berth_scheduler.state.cluster import Cluster

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CONDITIONS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")

# How much of the user's intent each kind of change gives up. Only their order and sums matter.
_UNCORDON, _REPAIR, _TOLERATE, _RELAX, _MOVE, _DRASTIC = 1.1, 1.3, 1.4, 1.5, 2.5, 6.0


class Edit(NamedTuple):
    change: SuggestedChange
    cost: float
    gentler: tuple[SuggestedChange, ...] = ()
    """Smaller changes to try in its place."""
    resource: str = ""
    """Set if it lowers the request for this."""


def of_constraints(pod: Pod, node: Node) -> list[Edit]:
    """Any of these patches can be left out. So those that remove entries from one list go from the
    last entry to the first, and none shifts the index of another.
    """
    spec = pod.raw["spec"]
    return [
        *_of_node(pod, node),
        *_of_selector(pod, spec, node),
        *_of_node_affinity(pod, spec),
        *_of_peers(pod, spec),
        *_of_spread(pod, spec),
        *_of_ports(pod, spec),
    ]


def moves(pod: Pod, node: Node, cluster: Cluster) -> list[Edit]:
    """Pods that might be in the way: those on the node, and those that repel from its domain."""
    others = {other.key: other for other in cluster.pods_on(node.name)}
    if terms := set(cluster.nodes.terms_selecting(pod, repelling=True)):
        for other in cluster.pods.values():
            for term in terms.intersection(other.spec.pod_rules.anti_affinity):
                host, key = cluster.node(other.node_name), term.topology_key
                if host and key in node.labels and host.labels.get(key) == node.labels[key]:
                    others[other.key] = other

    def share_freed(other: Pod) -> float:
        return sum(min(1, other.requests.get(name, 0) / n) for name, n in pod.requests.items())

    return [
        Edit(
            SuggestedChange(
                f"move pod {other.key} off {other.node_name}", "delete", "Pod", other.key
            ),
            _MOVE - share_freed(other) / 100,
        )
        for _, other in sorted(others.items())
        if not (other.template.mirror or (other.owner and other.owner.kind == "DaemonSet"))
    ]


def cut(pod: Pod, resource: str, to: int) -> Edit | None:
    """Lower the pod's request to `to`. None if its overhead alone is more."""
    spec, asked = pod.raw["spec"], pod.spec.requests.asked[resource]
    if resource in ("memory", "ephemeral-storage") and to >= 2**20:
        to -= to % 2**20
    budget = max(to, 0) - amounts(spec.get("overhead")).get(resource, 0)
    if budget < 0:
        return None
    patch: JsonPatch = []
    for path, holder, amount in _shares(spec, resource, budget):
        for field in ("requests", "limits") if is_exact(resource) else ("requests",):
            if resource in holder["resources"].get(field, ()):
                where = f"{path}/resources/{field}/{_escaped(resource)}"
                patch.append(_set(where, as_quantity(resource, amount)))
    before, after = as_quantity(resource, asked), as_quantity(resource, max(to, 0))
    text = f"lower its {resource_noun(resource)} request from {before} to {after}"
    lost = 1 - budget / asked
    return Edit(_edit(pod, text, *patch), 1 + lost if lost < 0.9 else _DRASTIC, resource=resource)


def _shares(spec: Object, resource: str, budget: int) -> Iterator[tuple[str, Object, int]]:
    """The requests that must fall, and to what. The largest container gives first."""

    def request(holder: Object) -> int:
        return amounts(holder.get("resources", {}).get("requests")).get(resource, 0)

    containers = dict(_containers(spec))
    lasting = {
        path: request(each)
        for path, each in containers.items()
        if "/init" not in path or each.get("restartPolicy") == "Always"
    }
    for path in sorted(lasting, key=lambda path: -lasting[path]):
        lasting[path] -= min(lasting[path], max(0, sum(lasting.values()) - budget))
    room = budget
    for path, container in containers.items():
        amount = lasting.get(path, room)
        room -= lasting.get(path, 0)
        if amount < request(container):
            yield path, container, amount
    if budget < request(spec):
        yield "/spec", spec, budget


def _containers(spec: Object) -> Iterator[tuple[str, Object]]:
    for field in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(field, ())):
            yield f"/spec/{field}/{index}", container


def _of_node(pod: Pod, node: Node) -> Iterator[Edit]:
    taints = [t for t in blocking_taints(node.taints, pod.spec.tolerations) if t.key != CORDON.key]
    if unhealthy := {taint.key for taint in taints if taint.key.startswith(_CONDITIONS)}:
        rest = [taint for taint in node.raw["spec"]["taints"] if taint["key"] not in unhealthy]
        names = ", ".join(sorted(key.partition("/")[2] for key in unhealthy))
        text = f"bring node {node.name} back to health ({names})"
        yield Edit(
            SuggestedChange(text, "patch", "Node", node.name, [_set("/spec/taints", rest)]), _REPAIR
        )
    if node.unschedulable:
        yield Edit(
            SuggestedChange(f"uncordon {node.name}", "uncordon", "Node", node.name), _UNCORDON
        )
    for taint in taints:
        if taint.key not in unhealthy:
            value = {"key": taint.key, "value": taint.value, "effect": taint.effect}
            patch = {"op": "add", "path": "/spec/tolerations/-", "value": value}
            cost = _DRASTIC if taint.key == "node-role.kubernetes.io/control-plane" else _TOLERATE
            yield Edit(_edit(pod, f"tolerate the taint {taint}", patch), cost)


def _of_selector(pod: Pod, spec: Object, node: Node) -> Iterator[Edit]:
    for key, value in spec.get("nodeSelector", {}).items():
        there = f"has {key}={node.labels[key]}" if key in node.labels else "has no such label"
        text = f"drop {key}={value} from its nodeSelector ({node.name} {there})"
        if node.labels.get(key) != value:
            yield Edit(_edit(pod, text, _remove(f"/spec/nodeSelector/{_escaped(key)}")), _RELAX)


def _of_node_affinity(pod: Pod, spec: Object) -> Iterator[Edit]:
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED)
    if not required or (pod.owner and pod.owner.kind == "DaemonSet"):
        return
    path = f"/spec/affinity/nodeAffinity/{_REQUIRED}"
    gentler = [
        _edit(
            pod,
            f"drop `{' '.join([each['key'], each['operator'], *each.get('values', ())])}` "
            "from its required node affinity",
            _remove(f"{path}/nodeSelectorTerms/{number}/matchExpressions/{index}"),
        )
        for number, term in enumerate(required.get("nodeSelectorTerms", ()))
        for index, each in enumerate(term.get("matchExpressions", ()))
    ]
    change = _edit(pod, "drop its required node affinity, or make it preferred", _remove(path))
    yield Edit(change, _RELAX, tuple(gentler))


def _of_peers(pod: Pod, spec: Object) -> Iterator[Edit]:
    for field, noun in (("podAffinity", "affinity"), ("podAntiAffinity", "anti-affinity")):
        terms = spec.get("affinity", {}).get(field, {}).get(_REQUIRED, [])
        for index, term in reversed(list(enumerate(terms))):
            text = f"drop its required pod {noun} on {term['topologyKey']}, or make it preferred"
            path = f"/spec/affinity/{field}/{_REQUIRED}/{index}"
            yield Edit(_edit(pod, text, _remove(path)), _RELAX)


def _of_spread(pod: Pod, spec: Object) -> Iterator[Edit]:
    for index, each in reversed(list(enumerate(spec.get("topologySpreadConstraints", ())))):
        if each["whenUnsatisfiable"] == "DoNotSchedule":
            path, key = f"/spec/topologySpreadConstraints/{index}", each["topologyKey"]
            gentler = [
                _edit(pod, f"raise maxSkew on {key} to {skew}", _set(f"{path}/maxSkew", skew))
                for skew in range(each["maxSkew"] + 1, each["maxSkew"] + 4)
            ]
            text = f"drop its spread constraint on {key}, or make it ScheduleAnyway"
            yield Edit(_edit(pod, text, _remove(path)), _RELAX, tuple(gentler))


def _of_ports(pod: Pod, spec: Object) -> Iterator[Edit]:
    if spec.get("hostNetwork"):
        return  # The API server would put the host port back.
    for path, container in _containers(spec):
        for index, port in enumerate(container.get("ports", ())):
            if port.get("hostPort"):
                text = f"give up the host port {port['hostPort']}"
                yield Edit(_edit(pod, text, _remove(f"{path}/ports/{index}/hostPort")), _RELAX)


def _edit(pod: Pod, text: str, *patch: Object) -> SuggestedChange:
    return SuggestedChange(text, "patch", "Pod", pod.key, list(patch))


def _set(path: str, value: object) -> Object:
    return {"op": "replace", "path": path, "value": value}


def _remove(path: str) -> Object:
    return {"op": "remove", "path": path}


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")
