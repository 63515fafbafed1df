"""For each plugin, a pod that it rejects and a change that frees it.

A scene sets the cluster up and yields the pod's options and part of the expected message. When it
is resumed, it makes the change.
"""

from tests.support.builders import HOSTNAME, ZONE, namespace, node, pod, taint

SCENES = {}
"""Each scene, with the event that wakes its pod in `scheduler_queue_incoming_pods_total`."""


def scene(event):
    def register(function):
        SCENES[function] = event
        return function

    return register


def required(kind, key, labels, **more):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **more}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def uses(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def storage_class(name, provisioner):
    return {
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer",
    }


def claim(name, storage_class="", mode="ReadWriteOnce"):
    spec = {
        "accessModes": [mode],
        "storageClassName": storage_class,
        "resources": {"requests": {"storage": "1Gi"}},
    }
    return {"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def volume(name, storage_class="", mode="ReadWriteOnce", *, on=None, labels=None):
    spec = {
        "accessModes": [mode],
        "storageClassName": storage_class,
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "disks.example.com", "volumeHandle": name},
    }
    if on:
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [on]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return {"kind": "PersistentVolume", "metadata": {"name": name, "labels": labels}, "spec": spec}


def complete(api, name):
    """Bind a claim to the volume of the same name, as the volume controller would."""
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    api.patch("persistentvolumeclaims", name, {"metadata": done, "spec": {"volumeName": name}})


def bound_claim(api, name, mode="ReadWriteOnce", **options):
    api.create_all([volume(name, mode=mode, **options), claim(name, mode=mode)])
    complete(api, name)


@scene("NodeAdd")
def first_node_added(api):
    yield {}, "no nodes available to schedule pods"
    api.create(node("n1"))


@scene("UnschedulablePodUpdate")
def gate_removed(api):
    api.create(node("n1"))
    yield {"scheduling_gates": [{"name": "example.com/wait"}]}, "scheduling gates"
    api.patch("pods", "waiter", {"spec": {"schedulingGates": None}})


@scene("NodeUpdate")
def node_uncordoned(api):
    api.create(node("n1", unschedulable=True))
    yield {}, "were unschedulable"
    api.patch("nodes", "n1", {"spec": {"unschedulable": False}})


@scene("NodeUpdate")
def taint_removed(api):
    api.create(node("n1", taints=[taint("busy")]))
    yield {}, "untolerated taint"
    api.patch("nodes", "n1", {"spec": {"taints": None}})


@scene("UnschedulablePodUpdate")
def toleration_added(api):
    api.create(node("n1", taints=[taint("busy")]))
    yield {}, "untolerated taint"
    api.patch(
        "pods",
        "waiter",
        [{"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists"}}],
        how="json",
    )


@scene("NodeUpdate")
def node_relabelled(api):
    api.create(node("n1"))
    yield {"node_selector": {"disk": "ssd"}}, "node affinity/selector"
    api.patch("nodes", "n1", {"metadata": {"labels": {"disk": "ssd"}}})


@scene("AssignedPodDelete")
def host_port_freed(api):
    containers = [{"name": "a", "image": "a", "ports": [{"containerPort": 80, "hostPort": 80}]}]
    api.create_all([node("n1"), pod("holder", node="n1", containers=containers)])
    yield {"containers": containers}, "free ports"
    api.delete("pods", "holder")


@scene("AssignedPodDelete")
def pod_finished(api):
    api.create_all([node("n1", cpu=1), pod("holder", node="n1", cpu=1)])
    yield {"cpu": 1}, "Insufficient cpu"
    api.status("pods", "holder", {"phase": "Succeeded"})


@scene("NodeUpdate")
def node_enlarged(api):
    api.create(node("n1", cpu=1))
    yield {"cpu": 2}, "Insufficient cpu"
    api.status("nodes", "n1", {"allocatable": {"cpu": "2"}})


@scene("AssignedPodDelete")
def anti_affine_peer_deleted(api):
    api.create_all([node("n1"), pod("peer", node="n1", labels={"app": "db"})])
    yield {"affinity": required("podAntiAffinity", HOSTNAME, {"app": "db"})}, "anti-affinity"
    api.delete("pods", "peer")


@scene("AssignedPodDelete")
def peer_that_shuns_us_deleted(api):
    shuns = required("podAntiAffinity", HOSTNAME, {"app": "web"})
    api.create_all([node("n1"), pod("peer", node="n1", affinity=shuns)])
    yield {"labels": {"app": "web"}}, "existing pods anti-affinity"
    api.delete("pods", "peer")


@scene("AssignedPodAdd")
def affine_peer_scheduled(api):
    api.create(node("n1"))
    yield {"affinity": required("podAffinity", HOSTNAME, {"app": "db"})}, "pod affinity"
    api.create(pod("peer", labels={"app": "db"}))


@scene("NamespaceUpdate")
def namespace_relabelled(api):
    api.create(namespace("data"))
    api.create_all([node("n1"), pod("peer", namespace="data", node="n1", labels={"app": "db"})])
    near = required(
        "podAffinity", HOSTNAME, {"app": "db"}, namespaceSelector={"matchLabels": {"team": "a"}}
    )
    yield {"affinity": near}, "pod affinity"
    api.patch("namespaces", "data", {"metadata": {"labels": {"team": "a"}}})


@scene("NodeUpdate")
def node_moved_out_of_a_peers_zone(api):
    api.create_all([node("n1", zone="a"), node("n2", zone="a")])
    api.create(pod("peer", node="n1", labels={"app": "db"}))
    yield {"affinity": required("podAntiAffinity", ZONE, {"app": "db"})}, "anti-affinity"
    api.patch("nodes", "n2", {"metadata": {"labels": {ZONE: "b"}}})


@scene("NodeUpdate")
def node_moved_to_an_empty_zone(api):
    api.create_all([node("n1", zone="a"), node("n2", zone="a"), node("full", zone="b", pods=0)])
    api.create(pod("peer", node="n1", labels={"app": "web"}))
    spread = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    yield {"labels": {"app": "web"}, "topology_spread_constraints": [spread]}, "topology spread"
    api.patch("nodes", "n2", {"metadata": {"labels": {ZONE: "b"}}})


@scene("PersistentVolumeClaimUpdate")
def claim_bound(api):
    api.create_all([node("n1"), claim("data"), volume("data")])
    yield {"volumes": uses("data")}, "unbound immediate"
    complete(api, "data")


@scene("PersistentVolumeClaimAdd")
def claim_created(api):
    api.create(node("n1"))
    yield {"volumes": uses("data")}, '"data" not found'
    bound_claim(api, "data")


@scene("NodeUpdate")
def node_moved_to_a_volumes_zone(api):
    api.create(node("n1", zone="a"))
    bound_claim(api, "data", labels={ZONE: "b"})
    yield {"volumes": uses("data")}, "no available volume zone"
    api.patch("nodes", "n1", {"metadata": {"labels": {ZONE: "b"}}})


@scene("AssignedPodDelete")
def exclusive_claim_released(api):
    bound_claim(api, "data", mode="ReadWriteOncePod")
    api.create_all([node("n1"), pod("holder", node="n1", volumes=uses("data"))])
    yield {"volumes": uses("data")}, "ReadWriteOncePod"
    api.delete("pods", "holder")


@scene("AssignedPodDelete")
def attachment_slot_freed(api):
    driver = {"name": "disks.example.com", "nodeID": "n1", "allocatable": {"count": 1}}
    api.create({"kind": "CSINode", "metadata": {"name": "n1"}, "spec": {"drivers": [driver]}})
    bound_claim(api, "one")
    bound_claim(api, "two")
    api.create_all([node("n1"), pod("holder", node="n1", volumes=uses("one"))])
    yield {"volumes": uses("two")}, "max volume count"
    api.delete("pods", "holder")
