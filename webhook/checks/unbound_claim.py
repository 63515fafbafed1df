"""A pinned pod with a claim that waits for the scheduler to choose a node."""

from collections.abc import Iterator

from scheduler.model.kinds import Kind
from scheduler.model.pod_reader import read_pod
from scheduler.model.records import read_record
from scheduler.model.storage import Claim
from scheduler.state.store import Objects
from webhook.case import Case
from webhook.checks import wording
from webhook.finding import Finding

ID = "unbound-claim"


def check(case: Case) -> Finding | None:
    if case.live is None or not case.pod.template.claims:
        return None
    objects = case.live.cluster.objects
    for claim in _unbound(case, objects):
        storage_class = objects.storage_classes.get(claim.storage_class)
        if storage_class and storage_class.waits_for_consumer:
            break
    else:
        return None
    return Finding(
        "a WaitForFirstConsumer claim never binds without the scheduler, so no pod can mount it",
        case.subject.pin,
        f"{wording.UNPIN} and a volume. Node affinity on metadata.name keeps the pin.",
        lambda: f"claim {claim.name} of class {claim.storage_class} is unbound",
    )


def _unbound(case: Case, objects: Objects) -> Iterator[Claim]:
    """The claims, present or still to be made, for which no volume or node has been chosen."""
    subject = case.subject
    for pod in case.workload.pods(range(subject.replicas if subject.kind == "StatefulSet" else 1)):
        made = (read_record(Kind.CLAIM, claim) for claim in case.workload.claims(pod))
        future = {claim.key: claim for claim in made if isinstance(claim, Claim)}
        has_history = False
        for use in read_pod(pod).template.claims:
            key = f"{subject.namespace}/{use.name}"
            present = objects.claims.get(key)
            reserved = objects.volumes.count_under((subject.namespace, use.name))
            has_history |= key in future and bool(present or reserved)
            claim = present or future.get(key)
            if claim and not (claim.volume_name or claim.selected_node or reserved):
                yield claim
        # The replicas after one that has never run are like it, however many they are.
        if not has_history:
            return
