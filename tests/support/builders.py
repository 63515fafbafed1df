"""Keyword builders of API objects as dicts. They need no cluster."""

from berth.builders import camel, node, pod
from berth_scheduler.model.constraints import HOSTNAME, ZONE

__all__ = ["HOSTNAME", "ZONE", "deployment", "namespace", "node", "pod", "priority_class", "taint"]


def deployment(name, *, replicas=1, namespace="default", labels=None, **pod_options):
    """A Deployment of `pod(**pod_options)`, labelled `app=NAME` unless told otherwise."""
    labels = labels or {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod(name, **pod_options)["spec"]},
        },
    }


def namespace(name, *, labels=None):
    metadata = camel({"name": name, "labels": labels})
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def priority_class(name, value, **fields):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
        **camel(fields),
    }


def taint(key, value=None, effect="NoSchedule"):
    return camel({"key": key, "value": value, "effect": effect})
