"""A cluster's objects, from files or from the API server, and the workloads to try on it."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.decoding import decoded
from berth_scheduler.emulation.names import check_names
from berth_scheduler.emulation.owners import API_VERSIONS
from berth_scheduler.emulation.workloads import is_workload
from berth_scheduler.errors import FieldError
from berth_scheduler.manifests.manifest import Manifest, Object
from berth_scheduler.model.constraints import HOSTNAME
from berth_scheduler.model.kinds import Kind, key_of, kind_of, read_record
from berth_scheduler.model.node import read_node
from berth_scheduler.model.wire import Unreadable
from berth_scheduler.state.cluster import Cluster


class Snapshot:
    """Add the live objects first: one from a file replaces the live one of the same name."""

    def __init__(self) -> None:
        self.objects: dict[str, dict[str, bytes]] = {kind: {} for kind in (*Kind, *API_VERSIONS)}
        """As JSON, by kind and then by key."""
        self.workloads: dict[tuple[str, str, str], Manifest] = {}
        """By kind, namespace and name. Pods that no API server has stored are among them."""
        self.admission = Admission(complete=True)
        self.pending_in_files: list[str] = []
        """Keys of stored pods that the files show with no node."""
        self.live = False
        self.served_names: list[str] = []
        """The scheduler names on the Leases of Berth in the live cluster."""
        self.notes: list[str] = []

    def add_live(self, kind: str, raw: bytes) -> None:
        self.live = True
        if kind in Admission.KINDS:
            self.admission.add(msgspec.json.decode(raw) | {"kind": kind})
        if kind in self.objects:
            self.objects[kind][key_of(kind, raw)] = raw

    def add_files(self, manifests: Iterable[Manifest], namespace: str = "default") -> None:
        """`namespace` is for objects that name none. Raises `BerthError` with file and line."""
        written_pods = []
        for manifest in manifests:
            obj = manifest.object
            obj["metadata"]["namespace"] = manifest.namespace or namespace
            try:
                if manifest.kind == "Pod" and not obj["metadata"].get("uid"):
                    written_pods.append(manifest)
                else:
                    self._add(manifest)
            except (FieldError, Unreadable) as error:
                raise manifest.error(error) from None
        # Last, since a PriorityClass or LimitRange may stand anywhere in the files.
        for manifest in written_pods:
            try:
                self._add_written_pod(manifest)
            except (FieldError, Unreadable) as error:
                raise manifest.error(error) from None

    def fill(self, cluster: Cluster) -> None:
        """Put the objects into `cluster`. Workloads are not expanded."""
        for kind in sorted(Kind, key=lambda kind: kind is Kind.POD):
            for raw in self.objects[kind].values():
                with suppress(Unreadable):  # Only a live one can be; the scheduler drops it too.
                    cluster.apply(kind, raw)

    def _add(self, manifest: Manifest) -> None:
        obj, kind = manifest.object, kind_of(manifest.object)
        if kind is Kind.POD:
            self._add_stored_pod(obj)
            return
        self.admission.add(obj)
        if is_workload(obj):
            self._add_workload(manifest)
        elif kind is None and manifest.kind not in Admission.KINDS and _makes_pods(obj):
            where = f"{manifest.file}:{manifest.line}"
            self.notes.append(f"{where}: {manifest.kind} {manifest.name} is not expanded to pods")
        if kind is None:
            return
        obj = decoded(obj)
        if "uid" not in obj["metadata"]:
            check_names(obj)
        if kind is Kind.NODE:
            _complete_node(obj)
        else:
            read_record(kind, obj)
        self._keep(kind, obj)

    def _add_workload(self, manifest: Manifest) -> None:
        metadata = manifest.object["metadata"]
        if manifest.name and not metadata.get("name"):
            metadata["name"] = f"{manifest.name}{len(self.workloads)}"
        check_names(manifest.object)
        identity = manifest.kind, manifest.namespace, manifest.name
        if earlier := self.workloads.get(identity):
            self.notes.append(
                f"{manifest.file}:{manifest.line}: {manifest.kind} {manifest.name} "
                f"replaces the one at {earlier.file}:{earlier.line}"
            )
        self.workloads[identity] = manifest

    def _add_stored_pod(self, pod: Object) -> None:
        pod = decoded(pod)
        key, spec = self._keep(Kind.POD, pod), pod.get("spec", {})
        if not spec.get("nodeName"):
            self.pending_in_files.append(key)
        # `kubectl get nodes,pods` lists no classes, but a pod shows the value of its own.
        name = spec.get("priorityClassName")
        if name and name not in self.admission.all_of("PriorityClass"):
            policy = {"preemptionPolicy": spec.get("preemptionPolicy")}
            found = {"kind": "PriorityClass", "metadata": {"name": name}}
            self.admission.add(found | policy | {"value": spec.get("priority")})

    def _add_written_pod(self, manifest: Manifest) -> None:
        pod = self.admission.defaulted(manifest.object)
        running = isinstance(pod.get("status"), dict) and pod["status"].get("phase")
        if not (running and pod["spec"].get("nodeName")):
            self._add_workload(manifest)
            pod["metadata"]["name"] = manifest.name
        if pod["spec"].get("nodeName"):
            self._keep(Kind.POD, pod)

    def _keep(self, kind: Kind, obj: Object) -> str:
        obj["metadata"].pop("managedFields", None)
        raw = msgspec.json.encode(obj)
        key = key_of(kind, raw)
        self.objects[kind][key] = raw
        return key


def _complete_node(node: Object) -> None:
    status = node.setdefault("status", {})
    status.setdefault("allocatable", status.get("capacity", {}))
    metadata = node["metadata"]
    if "uid" not in metadata:
        # Written by hand. Without the kubelet's labels, host anti-affinity would bind nothing.
        own = {HOSTNAME: metadata["name"], "kubernetes.io/os": "linux"}
        metadata["labels"] = own | metadata.get("labels", {})
        if "pods" not in status["allocatable"]:
            cause = "it needs `pods`, such as {cpu: 8, memory: 32Gi, pods: 110}"
            raise FieldError(("status", "allocatable"), cause)
    if problem := read_node(node).problem:
        raise Unreadable(problem)


def _makes_pods(value: object) -> bool:
    """Whether an object of a kind that Berth does not know holds a pod template."""
    if isinstance(value, dict):
        return isinstance(value.get("containers"), list) or any(map(_makes_pods, value.values()))
    return isinstance(value, list) and any(map(_makes_pods, value))
