"""Checks the types of the fields that bear on scheduling, as the API server's decoder would.

A shape is `str`, `int` or `bool`, a list of one shape, a dict of shapes, or a `MapOf`. Fields that
a shape does not name pass through, unless they look like a slip for one that it does.
"""

import difflib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from berth_scheduler.manifests.manifest import FieldError, FieldPath
from berth_scheduler.model.quantity import thousandths
from berth_scheduler.model.wire import Unreadable


@dataclass(frozen=True)
class MapOf:
    values: Any
    null: str  # What the API server stores for a key with no value.


class Quantity:
    """`500m` or `2Gi`, or a bare number."""


STRINGS = MapOf(str, null="")
AMOUNTS = MapOf(Quantity, null="0")

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_EXPRESSIONS = [{"key": str, "operator": str, "values": [str]}]
_SELECTOR = {"matchLabels": STRINGS, "matchExpressions": _EXPRESSIONS}
_NODE_TERM = {"matchExpressions": _EXPRESSIONS, "matchFields": _EXPRESSIONS}
_POD_TERM = {
    "labelSelector": _SELECTOR,
    "namespaceSelector": _SELECTOR,
    "namespaces": [str],
    "topologyKey": str,
    "matchLabelKeys": [str],
    "mismatchLabelKeys": [str],
}
_POD_AFFINITY = {
    _REQUIRED: [_POD_TERM],
    _PREFERRED: [{"weight": int, "podAffinityTerm": _POD_TERM}],
}
_TOLERATIONS = [
    {"key": str, "operator": str, "value": str, "effect": str, "tolerationSeconds": int}
]
_RESOURCES = {"requests": AMOUNTS, "limits": AMOUNTS}
_CONTAINER = {
    "name": str,
    "image": str,
    "restartPolicy": str,
    "resources": _RESOURCES,
    "ports": [{"containerPort": int, "hostPort": int, "hostIP": str, "protocol": str}],
}

METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace", "uid", "resourceVersion"), str),
    "labels": STRINGS,
    "annotations": STRINGS,
}
CLAIM = {
    "metadata": METADATA,
    "spec": {"storageClassName": str, "volumeName": str, "resources": _RESOURCES},
}
POD = {
    "metadata": METADATA,
    "spec": {
        "containers": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "resources": _RESOURCES,
        "overhead": AMOUNTS,
        "nodeName": str,
        "nodeSelector": STRINGS,
        "schedulerName": str,
        "schedulingGates": [{"name": str}],
        "priority": int,
        "priorityClassName": str,
        "preemptionPolicy": str,
        "runtimeClassName": str,
        "hostNetwork": bool,
        "tolerations": _TOLERATIONS,
        "affinity": {
            "nodeAffinity": {
                _REQUIRED: {"nodeSelectorTerms": [_NODE_TERM]},
                _PREFERRED: [{"weight": int, "preference": _NODE_TERM}],
            },
            "podAffinity": _POD_AFFINITY,
            "podAntiAffinity": _POD_AFFINITY,
        },
        "topologySpreadConstraints": [
            {
                "maxSkew": int,
                "minDomains": int,
                "topologyKey": str,
                "whenUnsatisfiable": str,
                "labelSelector": _SELECTOR,
                "matchLabelKeys": [str],
            }
        ],
        "volumes": [
            {
                "name": str,
                "persistentVolumeClaim": {"claimName": str},
                "ephemeral": {"volumeClaimTemplate": CLAIM},
            }
        ],
    },
}
_REPLICATED = {"replicas": int, "selector": _SELECTOR, "template": POD}
_JOB = {
    "parallelism": int,
    "completions": int,
    "completionMode": str,
    "manualSelector": bool,
    "suspend": bool,
    "template": POD,
}
_LIMITS = dict.fromkeys(
    ("min", "max", "default", "defaultRequest", "maxLimitRequestRatio"), AMOUNTS
)
_SPECS: dict[str, Any] = {
    "Deployment": _REPLICATED,
    "ReplicaSet": _REPLICATED,
    "ReplicationController": {**_REPLICATED, "selector": STRINGS},
    "StatefulSet": {**_REPLICATED, "volumeClaimTemplates": [CLAIM], "ordinals": {"start": int}},
    "DaemonSet": {"selector": _SELECTOR, "template": POD},
    "Job": _JOB,
    "CronJob": {"suspend": bool, "jobTemplate": {"spec": _JOB}},
    "LimitRange": {"limits": [{"type": str, **_LIMITS}]},
    "Service": {"selector": STRINGS},
}
_BY_KIND: dict[str, Any] = {
    **{kind: {"metadata": METADATA, "spec": spec} for kind, spec in _SPECS.items()},
    "Pod": POD,
    "PersistentVolumeClaim": CLAIM,
    "Node": {
        "metadata": METADATA,
        "spec": {"unschedulable": bool, "taints": [{"key": str, "value": str, "effect": str}]},
        "status": {"capacity": AMOUNTS, "allocatable": AMOUNTS},
    },
    "PriorityClass": {"metadata": METADATA, "value": int, "globalDefault": bool},
    "RuntimeClass": {
        "metadata": METADATA,
        "overhead": {"podFixed": AMOUNTS},
        "scheduling": {"nodeSelector": STRINGS, "tolerations": _TOLERATIONS},
    },
}
_NOUNS = {
    str: "text",
    int: "a whole number",
    float: "a fraction",
    bool: "true or false",
    list: "a list",
    dict: "a mapping",
    type(None): "nothing",
}


def decoded(obj: dict[str, Any], kind: str | None = None) -> dict[str, Any]:
    """A copy of `obj` that is safe to edit: no nulls, and quantities as text.

    Raises `FieldError`. The fields that pass through are shared with `obj`.
    """
    shape = _BY_KIND.get(kind or obj["kind"], {"metadata": METADATA})
    return dict(_conform(obj, shape, ()))


def _conform(value: Any, shape: Any, path: FieldPath) -> Any:
    if type(value) is shape:
        return value
    if type(value) is dict and type(shape) is dict:
        copy = {}
        for key, item in value.items():
            if key not in shape and (meant := _slip_for(key, tuple(shape))):
                raise FieldError((*path, key), f"unknown field; did you mean {meant}?")
            if item is not None:
                copy[key] = _conform(item, shape[key], (*path, key)) if key in shape else item
        return copy
    if type(value) is list and type(shape) is list:
        return [_conform(item, shape[0], (*path, index)) for index, item in enumerate(value)]
    if type(value) is dict and type(shape) is MapOf:
        return {
            key: shape.null if item is None else _conform(item, shape.values, (*path, key))
            for key, item in value.items()
        }
    if shape is Quantity:
        text = str(value).strip()
        try:
            thousandths(text)
        except Unreadable as error:
            raise FieldError(path, str(error)) from None
        return text
    wanted = dict if type(shape) is MapOf else shape if type(shape) is type else type(shape)
    hint = "; put it in quotes" if shape is str and isinstance(value, int | float) else ""
    raise FieldError(path, f"expected {_NOUNS[wanted]}, found {_NOUNS[type(value)]}{hint}")


@lru_cache(maxsize=1024)
def _slip_for(key: str, known: tuple[str, ...]) -> str | None:
    names = {name.lower(): name for name in known}
    close = difflib.get_close_matches(key[:100].strip().lower(), names, n=1, cutoff=0.9)
    return names[close[0]] if close else None
