"""A rolling upgrade from the last release, whose image and manifests come from git."""

import subprocess
import time

import pytest

from tests.e2e.clusters import install
from tests.node import RealNode, images
from tests.node.installation import pods, repeating, restarts, secret, warns
from tests.support import builders, eventually
from tests.support.manifests import NAMESPACE, ROOT

pytestmark = [pytest.mark.long, pytest.mark.cluster]

RELEASE = "598acbb"


@pytest.fixture
def node():
    with RealNode(berth_image=True) as running:
        yield running


@pytest.fixture
def released(node, tmp_path):
    """The release's deploy/, naming the release's image."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    node.load_image(images.build_berth(node.directory, tmp_path, f"berth:{RELEASE}"))
    base = tmp_path / "deploy/base/kustomization.yaml"
    base.write_text(base.read_text().replace("newTag: dev", f"newTag: {RELEASE}"))
    return tmp_path / "deploy"


def seconds_to_place_a_pod(node):
    """On a node with no kubelet, so that the pod costs nothing to start."""
    spare = {"node_selector": {builders.HOSTNAME: "spare"}, "tolerations": [{"operator": "Exists"}]}
    started = time.monotonic()
    node.api.create(builders.pod("probe", **spare))
    eventually(lambda: node.node_of("probe"), interval=0.02)
    waited = time.monotonic() - started
    node.api.delete("Pod", "probe")
    return waited


def images_in_use(node):
    return [pod["spec"]["containers"][0]["image"] for pod in pods(node)]


def roll(node, image, *folder):
    """Apply, and return the longest that a pod waited until all was replaced."""
    with (
        repeating(lambda: seconds_to_place_a_pod(node)) as waits,
        repeating(lambda: (time.monotonic(), warns(node))) as reviews,
    ):
        install(node, *folder)
        eventually(lambda: images_in_use(node) == [image] * 5, 120)
        placed = len(waits)
        eventually(lambda: len(waits) > placed + 1)
    unchecked = [at for at, warned in reviews if not warned] or [0]
    print(f"to {image}: {len(waits)} pods placed, and the longest waited {max(waits):.2f} s")
    print(f"manifests went unchecked for {unchecked[-1] - unchecked[0]:.1f} s")
    return max(waits)


def test_an_upgrade_keeps_the_secret_and_the_lease_and_so_does_going_back(node, released):
    def lease():
        return node.api.get("Lease", "berth", NAMESPACE)

    def stored():
        certificate = secret(node, "berth-webhook-tls")
        return certificate["metadata"]["uid"], certificate["data"], lease()["metadata"]["uid"]

    node.api.create(builders.node("spare", taints=[builders.taint("spare")]))
    cluster = install(node, released)
    assert images_in_use(node) == [f"berth:{RELEASE}"] * 5
    before, takeover = stored(), lease()["spec"]["leaseDurationSeconds"]

    # A leader that did not hand its Lease over would cost all of the Lease's duration.
    assert roll(node, "berth:dev") < takeover
    assert stored() == before
    assert restarts(node) == 0
    eventually(cluster.rules)

    for kind in ("Validating", "Mutating"):
        node.api.delete(f"{kind}WebhookConfiguration", "berth-scheduler")
    assert roll(node, f"berth:{RELEASE}", released) < takeover
    assert stored() == before
