"""Decides which requests are judged, and turns findings into warnings or a refusal."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from berth_scheduler.manifests.manifest import Object
from berth_scheduler.reviews.wire import ReviewRequest
from berth_scheduler.text import printable
from berth_webhook import checks
from berth_webhook import subject as subjects
from berth_webhook.checks import node_name
from berth_webhook.context import CheckContext, Live
from berth_webhook.finding import Finding
from berth_webhook.server.extra_objects import MODE_LABEL, ExtraObjects
from berth_webhook.server.metrics import Result, WebhookMetrics
from berth_webhook.server.scale import Scale
from berth_webhook.subject import Subject

log = logging.getLogger(__name__)

_CONTROLLERS = ("system:kube-controller-manager", "system:serviceaccount:kube-system:")
# Any tenant can make a check fail again and again, so failures are logged rarely.
_LOG_INTERVAL_SECONDS = 10


@dataclass(slots=True)
class Answer:
    warnings: tuple[str, ...] = ()
    refusal: str | None = None

    @property
    def result(self) -> Result:
        if self.refusal is not None:
            return Result.DENIED
        return Result.WARNED if self.warnings else Result.CLEAN


class Reviewer:
    def __init__(
        self, extra_objects: ExtraObjects, live: Callable[[], Live | None], metrics: WebhookMetrics
    ) -> None:
        self._extra_objects = extra_objects
        self._live = live
        self._metrics = metrics
        self._logged_at = float("-inf")

    def answer(self, request: ReviewRequest) -> Answer:
        """Raises `BerthError` for an object that no API server would send."""
        body, updating = self._body(request), request.operation == "UPDATE"
        subject = subjects.read(body, request.namespace or "default") if body else None
        # Once a scheduler has bound a pod, every update of it carries a nodeName.
        if subject is None or (updating and subject.kind == "Pod"):
            return Answer()
        if self._refuses(request, subject):
            self._metrics.findings[node_name.ID].inc()
            verdict = (
                f"this namespace ({MODE_LABEL}: deny) refuses a new {'.'.join(subject.pin)}; "
                "use nodeSelector or node affinity"
            )
            return Answer(refusal=Finding(verdict, subject.pin, "").line(subject, node_name.ID))

        context = CheckContext(
            subject, self._extra_objects.admission, self._live(), replaces=updating
        )
        warnings = []
        for name, finding in checks.run(context, self._failed).items():
            self._metrics.findings[name].inc()
            warnings.append(finding.line(subject, name))
        return Answer(tuple(warnings))

    def _body(self, request: ReviewRequest) -> Object | None:
        """The workload as it will be, or None for a request that is not judged."""
        if request.operation not in ("CREATE", "UPDATE") or request.object is None:
            return None
        if request.sub_resource == "scale":
            scale, before = Scale.of(request.object), Scale.of(request.old_object or {})
            if scale.spec.replicas <= before.spec.replicas:
                return None
            plural, name = request.resource.resource, scale.metadata.name
            if body := self._extra_objects.scalable(plural, request.namespace, name):
                body["spec"]["replicas"] = scale.spec.replicas
            return body
        return None if request.sub_resource else request.object

    def _refuses(self, request: ReviewRequest, subject: Subject) -> bool:
        if not (subject.node_name and self._extra_objects.denies(subject.namespace)):
            return False
        if subject.kind == "Pod" or request.sub_resource:
            return False
        # Anyone can write an owner reference, so the sender must be a controller too.
        if subject.derived and request.user_info.username.startswith(_CONTROLLERS):
            return False
        before = subjects.read(request.old_object or {})
        return before is None or before.node_name != subject.node_name

    def _failed(self, check: str, error: Exception) -> None:
        self._metrics.errors[check].inc()
        if time.monotonic() - self._logged_at > _LOG_INTERVAL_SECONDS:
            self._logged_at = time.monotonic()
            log.warning("check %s did not run: %s", check, printable(repr(error)[:300]))
