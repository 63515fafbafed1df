"""Files to API objects: reading, the API server's defaulting, and workloads to pods."""

from scheduler.manifests.admission import Admission, RefusedError
from scheduler.manifests.files import parse, read
from scheduler.manifests.manifest import FieldError, Manifest, Object
from scheduler.manifests.workloads import (
    TEMPLATE_PATHS,
    Workload,
    is_workload,
    replicas,
    template_pod,
)

__all__ = [
    "TEMPLATE_PATHS",
    "Admission",
    "FieldError",
    "Manifest",
    "Object",
    "RefusedError",
    "Workload",
    "is_workload",
    "parse",
    "read",
    "replicas",
    "template_pod",
]
