"""The namespace label that sends pods to Berth, with the real controllers and kube-scheduler."""

import jsonpatch
import pytest

from berth.sandbox import sandbox
from berth.sandbox.processes import Processes
from berth_scheduler.model.pod import GANG_LABEL
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.service.moving import MOVED_FROM, move
from tests.support import builders, eventually
from tests.support.admission import Admission
from tests.support.cluster import Cluster
from tests.support.manifests import DEPLOY
from tests.support.webhook import as_kind
from tests.support.workloads import daemon_set
from tests.support.world import apart, near, spread

KUBE = "default-scheduler"
CLAIMS = [{"name": "gpu", "resourceClaimName": "gpu"}]


@pytest.fixture(scope="module")
def full_cluster():
    with Cluster() as cluster:
        cluster.start_kube_scheduler()
        sandbox.start_nodes(cluster, 3)
        yield cluster


@pytest.fixture(scope="module")
def berth(full_cluster):
    with Processes() as processes, Admission(full_cluster, processes) as admission:
        yield admission.wait_for_rulings(admission.start())


def shop():
    """A shop of a dozen services, none of which names a scheduler."""

    def service(name, replicas=1, **options):
        usual = {"cpu": "100m", "memory": "64Mi", "namespace": "shop", "scheduler": None}
        return builders.deployment(name, replicas=replicas, **usual | options)

    plain = "ads checkout currency email payment catalog recommendations shipping load"
    cart = as_kind(
        "StatefulSet",
        service("cart-store", 2, affinity=apart({"app": "cart-store"}, builders.HOSTNAME)),
    )
    return [
        *map(service, plain.split()),
        service(
            "frontend",
            3,
            topology_spread_constraints=[
                spread({"app": "frontend"}, builders.ZONE)
                | {"matchLabelKeys": ["pod-template-hash"]}
            ],
        ),
        service("cart", 2, affinity=near({"app": "cart-store"}, builders.ZONE)),
        cart,
        daemon_set("logs", cpu="50m", namespace="shop", scheduler=None),
    ]


def test_a_shop_moves_to_berth_and_back_by_the_label_alone(full_cluster, berth):
    api, kubectl = full_cluster.api, full_cluster.kubectl
    api.create(builders.namespace("shop"))
    workloads = api.create_all(shop())
    seen = set()

    def new_pods_run_by(scheduler):
        def running():
            pods = api.list("pods", "shop")
            assert len(pods) == 19
            assert all(pod["status"]["phase"] == "Running" for pod in pods)
            assert seen.isdisjoint(pod["metadata"]["uid"] for pod in pods)
            return pods

        pods = eventually(running)
        uids = {pod["metadata"]["uid"] for pod in pods}
        seen.update(uids)

        def reporters():
            events = api.list("events", "shop", fields="reason=Scheduled")
            ours = [each for each in events if each["involvedObject"]["uid"] in uids]
            return len(ours) == len(uids) and {each["reportingComponent"] for each in ours}

        assert eventually(reporters) == {scheduler}

    new_pods_run_by(KUBE)
    for label, scheduler in (("berth/schedule=true", "berth"), ("berth/schedule-", KUBE)):
        kubectl("label", "namespace", "shop", label)
        eventually(lambda: scheduler_of(api, "shop") == scheduler)  # noqa: B023
        kubectl("rollout", "restart", "deployments,statefulsets,daemonsets", "-n", "shop")
        new_pods_run_by(scheduler)
    for each in workloads:
        template = api.get(each["kind"], each["metadata"]["name"], "shop")["spec"]["template"]
        assert template["spec"]["schedulerName"] == KUBE


def scheduler_of(api, namespace, **options):
    made = builders.pod("probe", namespace=namespace, **{"scheduler": None} | options)
    answer = api.send("POST", api.path("Pod", "", namespace) + "?dryRun=All", made).json()
    return answer.get("spec", {}).get("schedulerName")


def test_what_berth_cannot_judge_or_has_no_leader_for_stays(full_cluster, berth):
    api = full_cluster.api
    api.create(builders.namespace("moved", labels={"berth/schedule": "true"}))
    eventually(lambda: scheduler_of(api, "moved") == "berth")
    assert scheduler_of(api, "moved", annotations={"a": "b"}) == "berth"
    assert scheduler_of(api, "default") == KUBE
    assert scheduler_of(api, "moved", scheduler="volcano") == "volcano"
    assert scheduler_of(api, "moved", node="node-1") == KUBE
    assert scheduler_of(api, "moved", resource_claims=CLAIMS) == KUBE
    full_cluster.kubectl("apply", "-k", DEPLOY / "gangs")
    full_cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "spec": {}}
    api.create(group | {"metadata": {"name": "known", "namespace": "moved"}})
    eventually(lambda: scheduler_of(api, "moved", labels={GANG_LABEL: "known"}) == "berth")
    assert scheduler_of(api, "moved", labels={GANG_LABEL: "leftover"}) == KUBE

    # Another holder, that publishes no address, leaves this replica standing by.
    other = {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}}
    other["metadata"] = {"annotations": {"berth/admission-address": None}}
    api.patch("leases", "berth", other, "kube-system")
    eventually(lambda: not berth.leading())
    assert scheduler_of(api, "moved") == KUBE
    assert berth.stop() == 0
    assert scheduler_of(api, "moved") == KUBE


def test_a_pod_goes_back_if_a_later_webhook_adds_what_berth_cannot_judge():
    def moved(pod, served=("batch", "other")):
        return jsonpatch.apply_patch(pod, move(read_pod(pod), served, ()))

    original = builders.pod("p", scheduler=KUBE, annotations={"a": "b"})
    taken = moved(original)
    assert taken["spec"]["schedulerName"] == "batch"
    assert taken["metadata"]["annotations"] == {"a": "b", MOVED_FROM: KUBE}
    assert moved(taken) == taken
    assert moved(original, ["berth", KUBE]) == original
    for each in (original, taken):
        each["spec"]["resourceClaims"] = CLAIMS
    assert moved(taken) == original
