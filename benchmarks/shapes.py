"""The pods and other objects that workloads are made of. Each shape maps an index to a pod."""

from tests.support import builders
from tests.support.builders import HOSTNAME, ZONE

GROUP = 50
ZONES = 5
TIMED = "timed-"
RESIDENT = "resident"
"""The label of pods that are bound before the start and stay to the end."""
VICTIMS_A_NODE = 4
VICTIMS_NEEDED = 3
SELECTED_NODE = "volume.kubernetes.io/selected-node"
DRIVER = "disks.example.com"


def node_name(index):
    return f"node-{index:05}"


def node(index):
    return builders.node(node_name(index), cpu=32, memory="128Gi", zone=f"zone-{index % ZONES}")


def timed_name(index):
    return f"{TIMED}{index:05}"


def _timed(index, labels, cpu="100m", memory="128Mi", **spec):
    return builders.pod(timed_name(index), cpu=cpu, memory=memory, labels=labels, **spec)


def _group(index, kind):
    return {"app": f"{kind}-{index // GROUP}"}


def _term(key, labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def _spread(key, labels, when):
    return {**_term(key, labels), "maxSkew": 1, "whenUnsatisfiable": when}


def _apart_from(labels):
    terms = [_term(HOSTNAME, labels)]
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


def _near(labels):
    terms = [{"weight": 50, "podAffinityTerm": _term(ZONE, labels)}]
    return {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}


def basic(index):
    return _timed(index, {"app": "basic"})


def unique(index):
    return _timed(index, {"app": "unique"}, f"{100 + index % 900}m", f"{131072 + index}Ki")


def spread(index):
    labels = _group(index, "spread")
    rules = [_spread(ZONE, labels, "DoNotSchedule"), _spread(HOSTNAME, labels, "ScheduleAnyway")]
    return _timed(index, labels, topology_spread_constraints=rules)


def anti(index):
    labels = _group(index, "anti")
    return _timed(index, labels, affinity=_apart_from(labels))


def prefer(index):
    labels = _group(index, "prefer")
    return _timed(index, labels, affinity=_near(labels))


def mixed(index):
    """The five in turn, so that no pod follows one like itself."""
    turn, which = divmod(index, 5)
    pod = (basic, unique, spread, anti, prefer)[which](turn)
    pod["metadata"]["name"] = timed_name(index)
    return pod


def own_selector(index):
    labels = {"instance": f"instance-{index}", f"key-{index % 100}": str(index)}
    rules = [_spread(ZONE, labels, "DoNotSchedule")]
    return _timed(index, labels, affinity=_apart_from(labels), topology_spread_constraints=rules)


def tenant(index):
    """A pod that one of the `loner` pods keeps away."""
    return _timed(index, {"tenant": f"tenant-{index}"})


def wide(index):
    """Its selector matches a third of the residents."""
    labels = {"tier": "tier-0"}
    rules = [_spread(ZONE, labels, "ScheduleAnyway"), _spread(HOSTNAME, labels, "ScheduleAnyway")]
    return _timed(index, labels, topology_spread_constraints=rules, affinity=_near(labels))


def preemptor(index):
    return _timed(index, {"app": "urgent"}, cpu=20, priority_class_name="urgent")


def claimant(index):
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": timed_name(index)}}
    return _timed(index, {"app": "store"}, volumes=[volume])


def realistic(index):
    """As a ReplicaSet makes it. The API server adds managedFields."""
    group = index // GROUP
    owner = _replica_set(group)
    template = owner["spec"]["template"]
    reference = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": owner["metadata"]["name"],
        "uid": f"00000000-0000-0000-0000-{group:012}",
        "controller": True,
    }
    metadata = {"name": timed_name(index), "ownerReferences": [reference]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | metadata,
        "spec": template["spec"],
    }


def _replica_set(group):
    labels = {"app": f"shop-{group}", "pod-template-hash": f"{group:010x}", "team": "retail"}
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("config", "scratch", "token")]
    containers = [
        {
            "name": name,
            "image": f"registry.example.com/shop/{name}:1.{group}",
            "env": [{"name": f"SETTING_{n}", "value": f"value-{group}-{n}"} for n in range(10)],
            "ports": [{"containerPort": port}],
            "readinessProbe": {"httpGet": {"path": "/ready", "port": port}},
            "resources": {
                "requests": {"cpu": f"{100 + group % 10 * 50}m", "memory": "256Mi"},
                "limits": {"memory": "512Mi"},
            },
            "volumeMounts": mounts,
        }
        for port, name in enumerate(("app", "proxy", "logs"), 8080)
    ]
    token = {"sources": [{"serviceAccountToken": {"path": "token"}}]}
    spec = {
        "schedulerName": "berth",
        "serviceAccountName": "default",
        "initContainers": [{"name": "migrate", "image": "registry.example.com/shop/migrate:1"}],
        "containers": containers,
        "tolerations": [
            {
                "key": f"node.kubernetes.io/{state}",
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": 300,
            }
            for state in ("not-ready", "unreachable")
        ],
        "volumes": [
            {"name": "config", "configMap": {"name": labels["app"]}},
            {"name": "scratch", "emptyDir": {}},
            {"name": "token", "projected": token},
        ],
    }
    annotations = {"prometheus.io/scrape": "true", "checksum/config": f"{group:064x}"}
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": f"{labels['app']}-{labels['pod-template-hash']}"},
        "spec": {
            "replicas": GROUP,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec},
        },
    }


def resident(index, nodes):
    labels = {RESIDENT: "true", **_group(index, "resident"), "tier": f"tier-{index // GROUP % 3}"}
    name, host = f"resident-{index:06}", node_name(index % nodes)
    return builders.pod(name, cpu="200m", memory="512Mi", labels=labels, node=host)


def too_big(index):
    return builders.pod(f"waiting-{index:05}", cpu=64, labels=_group(index, "waiting"))


def victim_name(node_index, turn):
    return f"victim-{node_index:05}-{turn}"


def victims(workload):
    """Full nodes. With no grace period a deleted victim goes at once, and needs no kubelet."""
    yield builders.priority_class("urgent", 1000)
    for index in range(workload.nodes):
        for turn in range(VICTIMS_A_NODE):
            name, host = victim_name(index, turn), node_name(index)
            yield builders.pod(name, cpu="7500m", node=host, termination_grace_period_seconds=0)


def loners(workload):
    """Bound pods, each with an anti-affinity term of its own. They fill three nodes in five."""
    for index in range(workload.nodes * 3 // 5):
        affinity = _apart_from({"tenant": f"tenant-{index}"})
        yield builders.pod(f"loner-{index:05}", node=node_name(index), affinity=affinity)


def owners(workload):
    for group in range(-(-workload.pods // GROUP)):
        yield _replica_set(group)
        spec = {"selector": {"app": f"shop-{group}"}, "clusterIP": "None"}
        name = f"shop-{group}"
        yield {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def claims(workload):
    yield {
        "kind": "StorageClass",
        "metadata": {"name": "disks"},
        "provisioner": DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    for index in range(workload.pods):
        yield {
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": timed_name(index)},
            "spec": {
                "storageClassName": "disks",
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "1Gi"}},
            },
        }
