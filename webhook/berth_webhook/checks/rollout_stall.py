"""A Deployment whose pods exclude each other, with no place left for a rollout's extra pod."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from berth_scheduler.engine.filtering import Filters
from berth_scheduler.errors import FieldError
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.nodes import Nodes
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "rollout-stall"

_STRATEGY = ("spec", "strategy")
_FIX = """\
Let the rollout take an old pod down first:
  strategy:
    rollingUpdate: {maxUnavailable: %d}"""

_Amount = int | Annotated[str, Meta(pattern=r"^\d{1,10}%$")] | None


class _RollingUpdate(Struct, rename="camel"):
    max_unavailable: _Amount = None
    max_surge: _Amount = None


class _DeploymentStrategy(Struct, rename="camel"):
    type: str | None = None
    rolling_update: _RollingUpdate | None = None


def check(context: CheckContext) -> Finding | None:
    subject, live = context.subject, context.live
    if live is None or subject.kind != "Deployment":
        return None
    pod, nodes = context.pod, live.cluster.nodes
    keys = _exclusive_keys(pod, nodes)
    if not (keys or pod.spec.host_ports) or not (kept := _kept_available(context)):
        return None
    context.set_own_pods_aside()
    feasible = Filters(live.profile_of(pod), pod, live.cluster).judge().feasible
    limits = [_domains(nodes, key, feasible) for key in keys]
    limits += [int(np.count_nonzero(feasible))] if pod.spec.host_ports else []
    places = min(limits)
    # With no place at all, the trouble is not the rollout.
    if not 0 < places <= kept:
        return None
    cause = "anti-affinity" if keys else "its host port"
    return Finding(
        f"{cause} leaves no room for a surge pod; the next rollout will stall; set maxUnavailable",
        _STRATEGY,
        _FIX % (subject.replicas - places + 1),
        lambda: f"the nodes have places for {places}, and a rollout keeps {kept} running",
    )


def _exclusive_keys(pod: Pod, nodes: Nodes) -> set[str]:
    """The topology keys by which a pod shuns those of its next revision."""
    successor = {**pod.labels, "pod-template-hash": "next"}
    namespace_labels = nodes.objects.namespace_labels(pod.namespace)
    return {
        term.topology_key
        for term in pod.spec.pod_rules.anti_affinity
        if term.covers(pod.namespace, namespace_labels) and term.selects(successor)
    }


def _domains(nodes: Nodes, key: str, feasible: Mask) -> int:
    """How many domains are open. Nodes without the label are in none, and so set no limit."""
    counts = np.bincount(nodes.domains(key).codes[feasible], minlength=1)
    return 2**31 if counts[0] else int(np.count_nonzero(counts))


def _kept_available(context: CheckContext) -> int:
    """How many pods the Deployment controller keeps running during a rollout."""
    replicas = context.subject.replicas
    try:
        strategy = msgspec.convert(
            context.subject.body["spec"].get("strategy") or {}, _DeploymentStrategy
        )
    except msgspec.ValidationError as error:
        raise FieldError(_STRATEGY, str(error)) from error
    if strategy.type == "Recreate":
        return 0

    def hundredths(amount: _Amount) -> int:
        if isinstance(amount, int):
            return 100 * amount
        return replicas * int((amount or "25%").removesuffix("%"))

    limits = strategy.rolling_update or _RollingUpdate()
    unavailable = hundredths(limits.max_unavailable) // 100
    if not hundredths(limits.max_surge):
        unavailable = max(unavailable, 1)
    return max(replicas - unavailable, 0)
