"""What a check says."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from berth_scheduler.text import printable
from berth_webhook.subject import Field, Subject

_LONGEST_NAME = 253


@dataclass(slots=True)
class Finding:
    # Any tenant may read this, so it is fixed text that holds nothing from the cluster.
    verdict: str
    # The field at fault, and what to do about it.
    field: Field
    fix: str
    # Gives facts from the cluster, for `berth lint --cluster`. The webhook never calls it.
    explain: Callable[[], str] | None = None
    detail: str = ""

    def detailed(self) -> "Finding":
        return replace(self, detail=self.explain(), explain=None) if self.explain else self

    def line(self, subject: Subject, check: str) -> str:
        """It names the object, since kubectl does not, and prints equal warnings only once."""
        return f"{subject.kind} {printable(subject.name[:_LONGEST_NAME])}: {self.verdict} [{check}]"
