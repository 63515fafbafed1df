"""Refuses the names and labels that the API server would refuse.

Otherwise a simulation would take the label value "east " for a zone of its own, beside "east".
"""

from collections.abc import Iterator
from typing import Any

from berth_scheduler.errors import FieldError, FieldPath
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.names import LABEL_KEY, LABEL_VALUE, OBJECT_NAME

_LABEL_FIELDS = ("labels", "matchLabels", "nodeSelector")


def check_names(obj: Object) -> None:
    for field in ("name", "namespace"):
        name = obj["metadata"].get(field)
        if not name:
            raise FieldError(("metadata", field), "missing")
        if isinstance(name, str) and not OBJECT_NAME.fullmatch(name):
            cause = f"{name[:70]!r} may hold only small letters, digits, and - or . between them"
            raise FieldError(("metadata", field), cause)
    for path, labels in _label_maps(obj, ()):
        for key, value in labels.items():
            for text, form in ((key, LABEL_KEY), (value, LABEL_VALUE)):
                if isinstance(text, str) and not form.fullmatch(text):
                    cause = "up to 63 letters and digits, with - _ or . between them"
                    raise FieldError((*path, key), f"{text[:70]!r} is not a label: {cause}")


def _label_maps(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Object]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if key in _LABEL_FIELDS and isinstance(item, dict):
            yield (*path, key), item
        elif isinstance(item, dict | list):
            yield from _label_maps(item, (*path, key))
