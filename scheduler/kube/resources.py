"""Where each kind of object lives in the API."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True, slots=True)
class Resource:
    kind: str
    plural: str
    group: str = ""
    version: str = "v1"
    # A custom resource may be absent, or be installed while Berth runs.
    optional: bool = False

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["/apis", self.group, self.version] if self.group else ["/api", self.version]
        if namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += [self.plural, quote(name, safe=""), subresource]
        return "/".join(filter(None, parts))


PODS = Resource("Pod", "pods")
NODES = Resource("Node", "nodes")
NAMESPACES = Resource("Namespace", "namespaces")
SERVICES = Resource("Service", "services")
REPLICATION_CONTROLLERS = Resource("ReplicationController", "replicationcontrollers")
CLAIMS = Resource("PersistentVolumeClaim", "persistentvolumeclaims")
VOLUMES = Resource("PersistentVolume", "persistentvolumes")
LIMIT_RANGES = Resource("LimitRange", "limitranges")
REPLICA_SETS = Resource("ReplicaSet", "replicasets", "apps")
STATEFUL_SETS = Resource("StatefulSet", "statefulsets", "apps")
JOBS = Resource("Job", "jobs", "batch")
BUDGETS = Resource("PodDisruptionBudget", "poddisruptionbudgets", "policy")
STORAGE_CLASSES = Resource("StorageClass", "storageclasses", "storage.k8s.io")
CSI_NODES = Resource("CSINode", "csinodes", "storage.k8s.io")
CSI_DRIVERS = Resource("CSIDriver", "csidrivers", "storage.k8s.io")
CSI_CAPACITIES = Resource("CSIStorageCapacity", "csistoragecapacities", "storage.k8s.io")
VOLUME_ATTACHMENTS = Resource("VolumeAttachment", "volumeattachments", "storage.k8s.io")
PRIORITY_CLASSES = Resource("PriorityClass", "priorityclasses", "scheduling.k8s.io")
RUNTIME_CLASSES = Resource("RuntimeClass", "runtimeclasses", "node.k8s.io")
POD_GROUPS = Resource("PodGroup", "podgroups", "scheduling.x-k8s.io", "v1alpha1", optional=True)
EVENTS = Resource("Event", "events", "events.k8s.io")
LEASES = Resource("Lease", "leases", "coordination.k8s.io")
ACCESS_REVIEWS = Resource(
    "SelfSubjectAccessReview", "selfsubjectaccessreviews", "authorization.k8s.io"
)

BY_KIND = {value.kind: value for value in list(globals().values()) if isinstance(value, Resource)}

# Finished pods hold nothing, and can outnumber the rest.
UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
