"""What a check says."""

from collections.abc import Callable
from dataclasses import dataclass

from webhook.workload import Field


@dataclass(frozen=True, slots=True)
class Finding:
    # Any tenant may read this, so it is fixed text that holds nothing from the cluster.
    verdict: str
    # The field at fault, and what to write instead.
    field: Field
    fix: str
    # Facts from the cluster, for `berth lint --cluster` alone. The webhook never computes them.
    detail: Callable[[], str] | None = None
