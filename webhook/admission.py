"""Decides which requests are judged, and turns findings into warnings or a refusal."""

from dataclasses import dataclass

from scheduler.text import printable
from webhook import workload as workloads
from webhook.checks import CHECKS
from webhook.metrics import Metrics, Result
from webhook.review import Request


@dataclass(frozen=True, slots=True)
class Answer:
    warnings: tuple[str, ...] = ()
    refusal: str | None = None

    @property
    def result(self) -> Result:
        if self.refusal is not None:
            return Result.DENIED
        return Result.WARNED if self.warnings else Result.CLEAN


class Admission:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def judge(self, request: Request) -> Answer:
        kind = request.kind
        if not (request.object and kind and workloads.is_judged(kind.group, kind.kind)):
            return Answer()
        workload = workloads.read(kind.kind, request.object, request.namespace)
        warnings = []
        for name, check in CHECKS.items():
            if not workload.derived and (finding := check(workload)):
                self._metrics.findings[name].inc()
                subject = f"{workload.kind} {printable(workload.name[:253])}"
                warnings.append(f"{subject}: {finding.verdict} [{name}]")
        return Answer(tuple(warnings))
