"""Putting a written-out cluster on a bare API server, status and all, and taking it off again."""

from concurrent.futures import ThreadPoolExecutor

from berth_scheduler.kube.client import ApiError
from tests.support import eventually

# Admission reads these from a cache, so they come first and stay from one cluster to the next.
LASTING = {"Namespace", "PriorityClass", "RuntimeClass"}
_LONG_GRACE = 24 * 3600


def create(api, item):
    """Create one object, with the status and deletionTimestamp that the API would drop."""
    kind, metadata = item["kind"], dict(item["metadata"])
    name, namespace = metadata["name"], metadata.get("namespace", "default")
    leaving = metadata.pop("deletionTimestamp", None)
    if owners := metadata.get("ownerReferences"):
        metadata["ownerReferences"] = [_with_uid(api, owner, namespace) for owner in owners]

    def admitted():
        try:
            return api.create(item | {"metadata": metadata})
        except ApiError as error:
            assert error.status != 403, error
            if error.status == 409 and kind in LASTING:
                return True
            raise

    eventually(admitted)
    if "status" in item and kind != "Node":
        api.status(kind, name, item["status"], namespace)
    if leaving:
        api.delete(kind, name, namespace, grace=_LONG_GRACE)


def create_all(api, items):
    def stage(item):
        return 0 if item["kind"] in LASTING else 1 + (item["kind"] == "PersistentVolumeClaim")

    with ThreadPoolExecutor(8) as pool:
        for number in range(3):
            list(pool.map(lambda item: create(api, item), (i for i in items if stage(i) == number)))


def delete_all(api, items):
    collections = set()
    for item in items:
        kind, metadata = item["kind"], item["metadata"]
        namespace = metadata.get("namespace", "default")
        if metadata.get("finalizers") and api.find(kind, metadata["name"], namespace):
            api.patch(kind, metadata["name"], {"metadata": {"finalizers": None}}, namespace)
        if kind not in LASTING:
            collections.add((kind, "", namespace))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda collection: api.delete(*collection), collections))


def _with_uid(api, owner, namespace):
    if "uid" in owner:
        return owner
    return owner | {"uid": api.get(owner["kind"], owner["name"], namespace)["metadata"]["uid"]}
