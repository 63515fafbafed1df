"""A pinned pod with a claim that waits for the scheduler to choose a node."""

from collections.abc import Iterator

from berth_scheduler.model.kinds import Kind, read_record
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.storage import Claim
from berth_scheduler.state.store import Objects
from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "unbound-claim"


def check(context: CheckContext) -> Finding | None:
    if context.live is None or not context.pod.template.claims:
        return None
    objects = context.live.cluster.objects
    for claim in _unbound(context, objects):
        storage_class = objects.storage_classes.get(claim.storage_class)
        if storage_class and storage_class.waits_for_consumer:
            break
    else:
        return None
    return Finding(
        "a WaitForFirstConsumer claim never binds without the scheduler, so no pod can mount it",
        context.subject.pin,
        f"{wording.UNPIN} and a volume. Node affinity on metadata.name keeps the pin.",
        lambda: f"claim {claim.name} of class {claim.storage_class} is unbound",
    )


def _unbound(context: CheckContext, objects: Objects) -> Iterator[Claim]:
    """The claims, present or still to be made, for which no volume or node has been chosen."""
    subject = context.subject
    for pod in context.workload.pods(
        range(subject.replicas if subject.kind == "StatefulSet" else 1)
    ):
        made = (read_record(Kind.CLAIM, claim) for claim in context.workload.claims(pod))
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
