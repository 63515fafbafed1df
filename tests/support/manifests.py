"""The manifests in deploy/, as kustomize and Helm render them."""

import functools
import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml

from berth.sandbox.processes import free_port
from berth.sandbox.programs import install, kubernetes_program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "chart"
NAMESPACE = "berth-system"
HELM_3, HELM_4 = "3.19.0", "4.2.0"


@functools.cache
def _kustomize(folder):
    command = [kubernetes_program("kubectl"), "kustomize", folder]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def rendered(folder=DEPLOY):
    return list(yaml.safe_load_all(_kustomize(folder)))


def helm(*args, values=None, version=HELM_4, check=True):
    """Run Helm, away from the settings and plugins of whoever runs the tests."""
    command = [install(f"kubernetes-helm=={version}") / "helm", *args]
    if values is not None:
        command.append("--values=-")
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            command,
            input=json.dumps(values, ensure_ascii=False),
            env={"HOME": home},
            capture_output=True,
            text=True,
        )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def templated(values=None, *, namespace=NAMESPACE, **options):
    done = helm("template", "berth", CHART, f"--namespace={namespace}", values=values, **options)
    return list(filter(None, yaml.safe_load_all(done.stdout)))


def apply(cluster, objects, *flags):
    return cluster.kubectl("apply", *flags, "-f", "-", input=yaml.safe_dump_all(objects))


def without_pods(objects):
    return [each for each in objects if each["kind"] != "Deployment"]


def apply_without_pods(cluster, ports=None):
    """Install all but the Deployments, for components that run as local processes.

    `ports` gives the loopback port that stands in for a Service, by the Service's name. For any
    other Service it is one where nothing listens.
    """
    objects = without_pods(rendered())
    ports = defaultdict(free_port, ports or {})
    for each in objects:
        for hook in each.get("webhooks", ()):
            port = ports[hook["clientConfig"]["service"]["name"]]
            hook["clientConfig"] = {"url": f"https://127.0.0.1:{port}"}
    apply(cluster, objects)


def as_account(cluster, component, namespace=NAMESPACE):
    """The flag that gives a local process the rights of the component's ServiceAccount."""
    return f"--kubeconfig={cluster.service_account_kubeconfig(namespace, f'berth-{component}')}"
