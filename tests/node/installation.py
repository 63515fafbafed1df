"""Ways to look at an installation on the real node."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support import builders
from tests.support.manifests import NAMESPACE


def inventory(node):
    """Every object but events, which expire, and what the control plane makes for itself."""
    kinds = node.kubectl("api-resources", "--verbs=list", "-o", "name").stdout.split()
    kinds = [kind for kind in kinds if not kind.startswith(("events", "componentstatuses"))]
    columns = "custom-columns=:kind,:metadata.namespace,:metadata.name"
    rows = node.kubectl("get", ",".join(kinds), "-A", "-o", columns).stdout.splitlines()
    return {tuple(row.split()) for row in rows if "berth" in row or " kube-" not in row}


def pods(node, component=None, namespace=NAMESPACE):
    labels = f"app.kubernetes.io/component={component}" if component else ""
    return node.api.list("pods", namespace, labels=labels)


def restarts(node):
    return sum(
        each["restartCount"] for pod in pods(node) for each in pod["status"]["containerStatuses"]
    )


def secret(node, name, namespace=NAMESPACE):
    return node.api.get("Secret", name, namespace)


@contextmanager
def repeating(action, threads=1):
    """Call `action` ten times a second in each thread. The list has its results at the end."""
    done, results = threading.Event(), []

    def repeat():
        while not done.wait(0.1):
            results.append(action())

    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(repeat) for _ in range(threads)]
        try:
            yield results
        finally:
            done.set()
    for each in running:
        each.result()


def warns(node):
    """The webhook fails open, so a failed call shows as a missing warning."""
    path = node.api.path("Deployment") + "?dryRun=All"
    pinned = builders.deployment("pinned", node=node.name)
    return "warning" in node.api.send("POST", path, pinned).headers
