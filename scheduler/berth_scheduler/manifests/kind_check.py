"""Catches a mistyped `kind`, which would be passed over like any kind that Berth does not read."""

from functools import lru_cache

from berth_scheduler.errors import FieldError
from berth_scheduler.model.kinds import RESOURCES, WORKLOAD_KINDS, makes_pods
from berth_scheduler.text import closest


@lru_cache(maxsize=256)
def check_kind(kind: str, version: str) -> None:
    if "." in version.rpartition("/")[0]:
        return  # Custom resources have a dot in their group, and may have any kind.
    meant = closest(kind, RESOURCES, cutoff=0.8)
    if meant and meant != kind:
        raise FieldError(("kind",), f"unknown; did you mean {meant}?")
    if not (kind.isascii() and kind.isalnum()):
        raise FieldError(("kind",), "unknown; a kind has only ASCII letters and digits")
    if kind in WORKLOAD_KINDS and not makes_pods(kind, version):
        raise FieldError(("apiVersion",), f"Kubernetes does not serve a {kind} in {version}")
