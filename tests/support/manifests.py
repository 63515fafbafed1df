"""The manifests in deploy/, as kustomize renders them."""

import functools
import subprocess
from pathlib import Path

import yaml

from berth.sandbox.programs import kubernetes_program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
NAMESPACE = "berth-system"


@functools.cache
def _kustomize(folder):
    command = [kubernetes_program("kubectl"), "kustomize", folder]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def rendered(folder=DEPLOY):
    return list(yaml.safe_load_all(_kustomize(folder)))


def apply(cluster, objects):
    return cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(objects))


def apply_without_pods(cluster, webhook_url=None):
    """Install all but the Deployments, for components that run as local processes."""
    objects = [each for each in rendered() if each["kind"] != "Deployment"]
    for each in objects:
        if webhook_url and "webhooks" in each:
            each["webhooks"][0]["clientConfig"] = {"url": webhook_url}
    apply(cluster, objects)


def as_account(cluster, component):
    """The flag that gives a local process the rights of the component's ServiceAccount."""
    return f"--kubeconfig={cluster.service_account_kubeconfig(NAMESPACE, f'berth-{component}')}"
