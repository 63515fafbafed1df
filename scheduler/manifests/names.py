"""Names and labels that the API server would refuse. A stray space must not make a new zone."""

import difflib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from scheduler.manifests.admission import Admission
from scheduler.manifests.manifest import FieldError, FieldPath, Object
from scheduler.manifests.workloads import TEMPLATE_PATHS, is_workload
from scheduler.model.kinds import Kind

_DNS = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_NAME, _KEY, _VALUE = map(re.compile, (_DNS, f"({_DNS}/)?{_WORD}", f"({_WORD})?"))
_LABEL_FIELDS = ("labels", "matchLabels", "nodeSelector")
_KINDS = {str(kind).lower(): str(kind) for kind in (*Kind, *TEMPLATE_PATHS, *Admission.KINDS)}


@lru_cache(maxsize=256)
def check_kind(kind: str, version: str) -> None:
    """A mistyped kind would be passed over like any kind that has no bearing on scheduling."""
    if "." in version.rpartition("/")[0]:
        return  # Custom resources have a dot in their group, and may have any kind.
    close = difflib.get_close_matches(kind[:100].strip().lower(), _KINDS, n=1, cutoff=0.8)
    if close and _KINDS[close[0]] != kind:
        raise FieldError(("kind",), f"unknown; did you mean {_KINDS[close[0]]}?")
    if not (kind.isascii() and kind.isalnum()):
        raise FieldError(("kind",), "unknown; a kind has only ASCII letters and digits")
    if kind in TEMPLATE_PATHS and not is_workload({"kind": kind, "apiVersion": version}):
        raise FieldError(("apiVersion",), f"Kubernetes does not serve a {kind} in {version}")


def check_names(obj: Object) -> None:
    for field in ("name", "namespace"):
        name = obj["metadata"].get(field)
        if not name:
            raise FieldError(("metadata", field), "missing")
        if isinstance(name, str) and not _NAME.fullmatch(name):
            cause = f"{name[:70]!r} may hold only small letters, digits, and - or . between them"
            raise FieldError(("metadata", field), cause)
    for path, labels in _label_maps(obj, ()):
        for key, value in labels.items():
            for text, form in ((key, _KEY), (value, _VALUE)):
                if isinstance(text, str) and not form.fullmatch(text):
                    cause = "up to 63 letters and digits, with - _ or . between them"
                    raise FieldError((*path, key), f"{text[:70]!r} is not a label: {cause}")


def _label_maps(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Object]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if key in _LABEL_FIELDS and isinstance(item, dict):
            yield (*path, key), item
        elif isinstance(item, dict | list):
            yield from _label_maps(item, (*path, key))
