"""The resources that Berth writes to. Those that it reads are in `model.kinds`."""

from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.resources import Resource

PODS = Kind.POD.resource
EVENTS = Resource("Event", "events", "events.k8s.io")
LEASES = Resource("Lease", "leases", "coordination.k8s.io")
ACCESS_REVIEWS = Resource(
    "SelfSubjectAccessReview", "selfsubjectaccessreviews", "authorization.k8s.io", namespaced=False
)
