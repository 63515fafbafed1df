"""Stands in for the controllers that bind claims, which do not run in a simulation.

A claim that a cluster would bind at once is bound when its pod is placed instead. That is
optimistic: the real volume may be made in a zone that the pod then cannot leave.
"""

from msgspec.structs import replace

from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.storage import StorageClass
from berth_scheduler.state.cluster import Cluster

_NO_CLASS = "(no class)"
_STATIC = "kubernetes.io/no-provisioner"


def bind_on_placement(cluster: Cluster, *, live: bool) -> list[str]:
    """Returns notes on what was assumed."""
    objects, notes = cluster.objects, list[str]()
    unknown = not (live or objects.storage_classes.all or objects.volumes.all)
    for volume in list(objects.volumes.all.values()):
        if not volume.storage_class or not volume.phase:
            phase = volume.phase or "Available"
            name = volume.storage_class or _NO_CLASS
            cluster.put_record(Kind.VOLUME, replace(volume, storage_class=name, phase=phase))
    for claim in list(objects.claims.all.values()):
        if claim.bound:
            continue
        if claim.volume_name:
            cluster.put_record(Kind.CLAIM, replace(claim, bound=True))
            continue
        name = claim.storage_class or _NO_CLASS
        cluster.put_record(Kind.CLAIM, replace(claim, storage_class=name))
        known = objects.storage_classes.get(name)
        if known is None:
            provisioner = "example.com/any" if unknown else _STATIC
            cluster.put_record(Kind.STORAGE_CLASS, StorageClass("", name, provisioner, True, None))
            if unknown and not notes:
                notes.append("the files have no StorageClass, so new volumes may go on any node")
        elif not known.waits_for_consumer:
            cluster.put_record(Kind.STORAGE_CLASS, replace(known, waits_for_consumer=True))
            notes.append(f"StorageClass {name} binds at once, so its volumes may limit pods more")
    return notes
