"""The checks, one a module, in the order in which they are reported. Their ids are public."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from types import ModuleType

from berth_webhook.checks import (
    host_port,
    no_execute_taint,
    node_closed,
    node_full,
    node_mismatch,
    node_missing,
    node_name,
    replicas_fit,
    resource_missing,
    rollout_stall,
    too_large,
    unbound_claim,
    unschedulable,
)
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

CheckFunction = Callable[[CheckContext], Finding | None]


def _by_id(*modules: ModuleType) -> dict[str, CheckFunction]:
    return {module.ID: module.check for module in modules}


_PINNED = _by_id(
    node_name,
    node_missing,
    node_mismatch,
    node_full,
    replicas_fit,
    resource_missing,
    host_port,
    no_execute_taint,
    node_closed,
    unbound_claim,
)
_WITH_NO_PODS = _by_id(node_name)
_UNPINNED = _by_id(rollout_stall)
_UNPINNED_IN_LINT = _by_id(unschedulable, rollout_stall)
_PAST_THE_LIMIT = _by_id(node_name, too_large)

WEBHOOK_IDS = (*_PINNED, *_UNPINNED, too_large.ID)
ALL_IDS = (*_PINNED, *_UNPINNED_IN_LINT, too_large.ID)


def run(
    context: CheckContext, on_error: Callable[[str, Exception], None], *, lint: bool = False
) -> dict[str, Finding]:
    """The findings by check id. A check that fails goes to `on_error`, and the rest still run."""
    findings = {}
    with context.live.cluster.trial() if context.live else nullcontext():
        for name, check in _applicable(context, lint).items():
            try:
                if finding := check(context):
                    findings[name] = finding.detailed() if lint else finding
            except Exception as error:
                on_error(name, error)
    return findings


def _applicable(context: CheckContext, lint: bool) -> Mapping[str, CheckFunction]:
    subject = context.subject
    if subject.derived or subject.ended:
        return {}
    if not subject.replicas:
        return _WITH_NO_PODS if subject.node_name else {}
    if not lint and too_large.is_too_large(subject):
        return _PAST_THE_LIMIT if subject.node_name else {}
    if subject.node_name:
        return _PINNED
    return _UNPINNED_IN_LINT if lint else _UNPINNED
