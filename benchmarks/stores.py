"""Filled etcd data, cached between runs: copying it takes a second, and filling it minutes."""

import hashlib
import itertools
import shutil
import time
from pathlib import Path

import msgspec

from berth.sandbox.programs import KUBERNETES_VERSION, cache_directory
from tests.support.cluster import NO_CONTROLLERS, Cluster

CACHE = cache_directory() / "benchmarks"
_TMPFS = Path("/dev/shm")


def control_plane(data=None):
    """A fresh API server with no controllers, on tmpfs so that the disk is not measured."""
    flags = [NO_CONTROLLERS, "--authorization-mode=RBAC"]
    return Cluster(flags, parent_directory=_TMPFS, etcd_data=data)


def filled(layers, cache=CACHE):
    """The data of a cluster that holds these lists of objects, each built on the one before."""
    digest, data = hashlib.sha256(KUBERNETES_VERSION.encode()), None
    for layer in layers:
        digest.update(msgspec.json.encode(layer))
        base, data = data, cache / digest.hexdigest()[:16]
        if not data.exists():
            _fill(base, layer, data)
    return data


def _fill(base, layer, destination):
    print(f"  storing {len(layer):,} objects in {destination} ... ", end="", flush=True)
    began = time.monotonic()
    partial = destination.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    with control_plane(base) as plane:
        # A pod is refused until its PriorityClass exists.
        for _, objects in itertools.groupby(layer, lambda item: item["kind"] == "Pod"):
            plane.api.create_all(objects)
        plane.save(partial)
    partial.rename(destination)
    print(f"{time.monotonic() - began:.0f} s", flush=True)
