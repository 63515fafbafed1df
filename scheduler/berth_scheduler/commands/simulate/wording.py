"""Wording that the text and the page share."""

from collections import Counter
from collections.abc import Iterable

from berth_scheduler.commands.simulate.result import SimulationResult, WorkloadResult
from berth_scheduler.model.quantity import as_quantity, is_extended
from berth_scheduler.text import counted, some


def rounded(resource: str, amount: int) -> str:
    """A total for people to read: 1.2Ti, not 1319413953331."""
    if resource == "cpu":
        return f"{round(amount / 1000, 2):,.10g}"
    if resource != "pods" and not is_extended(resource):
        for power, suffix in ((50, "Pi"), (40, "Ti"), (30, "Gi"), (20, "Mi")):
            if amount >= 2**power:
                return f"{amount / 2**power:.4g}{suffix}"
        return as_quantity(resource, amount)
    return f"{amount:,}"


def verdict(report: SimulationResult) -> str:
    nodes = f"a cluster of {counted(len(report.nodes), 'node')}"
    total = report.placed + report.left
    if report.evictions:
        nodes += f", by preempting {counted(len(report.evictions), 'pod')}"
    if not total:
        return f"No new pods to place on {nodes}."
    if report.left:
        placed = f"{report.placed:,} of {counted(total, 'pod')}"
        return f"Placed {placed} on {nodes}; {report.left:,} left over."
    return f"Everything fits: {counted(total, 'pod')} placed on {nodes}."


def where(workload: WorkloadResult) -> str:
    counts = Counter(workload.placements.values())
    nodes = [node if n == 1 else f"{node} x{n}" for node, n in sorted(counts.items())]
    parts = [some(nodes)] if nodes else []
    parts += [f"{workload.kept:,} already running"] if workload.kept else []
    parts += [f"{workload.removed:,} old removed"] if workload.removed else []
    return "; ".join(parts)


def worst_first(workloads: Iterable[WorkloadResult]) -> list[WorkloadResult]:
    return sorted(workloads, key=lambda workload: not workload.leftovers)
