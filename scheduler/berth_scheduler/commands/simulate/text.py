"""A simulation for the terminal. With two policies, each has a column."""

from collections.abc import Iterator, Sequence

from berth_scheduler.commands.shared.terminal import MOST_ROWS, joined, rest, table
from berth_scheduler.commands.simulate.result import SimulationResult, Usage
from berth_scheduler.commands.simulate.wording import rounded, verdict, where, worst_first
from berth_scheduler.text import counted


def render(reports: Sequence[SimulationResult]) -> str:
    return joined(_single(reports[0]) if len(reports) == 1 else _side_by_side(reports))


def comparison(reports: Sequence[SimulationResult]) -> list[list[str]]:
    rows = [
        ["Pods placed", *(f"{report.placed:,}" for report in reports)],
        ["Pods left over", *(f"{report.left:,}" for report in reports)],
        ["Pods preempted", *(f"{len(report.evictions):,}" for report in reports)],
        ["Nodes in use", *(f"{report.nodes_in_use:,}" for report in reports)],
    ]
    for name in reports[0].usage:
        if name == "pods" or not any(report.usage[name].after for report in reports):
            continue
        rows.append([f"{name} requested", *(f"{r.usage[name].share:.1%}" for r in reports)])
        rows.append([f"{name} on the fullest node", *(f"{_peak(r, name):.0%}" for r in reports)])
    return rows


def _peak(report: SimulationResult, resource: str) -> float:
    return max(node.usage[resource].share for node in report.nodes)


def _single(report: SimulationResult) -> Iterator[str]:
    rows = [
        [each.title, f"{each.wanted - each.left:,}/{each.wanted:,}", where(each)]
        for each in worst_first(report.workloads)
    ]
    if rows:
        yield from _capped(["WORKLOAD", "PLACED", "NODES"], rows, "workload")
    yield from _troubles(report, "")
    usage = [[name, *_usage(name, each)] for name, each in report.usage.items()]
    yield from table([["REQUESTED", "BEFORE", "AFTER", ""], *usage])
    yield ""
    yield from (f"Note: {note}" for note in report.notes)
    yield verdict(report)


def _usage(name: str, usage: Usage) -> list[str]:
    amounts = f"{rounded(name, usage.after)} of {rounded(name, usage.allocatable)}"
    return [f"{usage.share_before:.0%}", f"{usage.share:.0%}", amounts]


def _side_by_side(reports: Sequence[SimulationResult]) -> Iterator[str]:
    policies = [report.policy for report in reports]
    yield from table([["", *policies], *comparison(reports)])
    yield ""
    rows = [
        [same[0].title, *(f"{w.wanted - w.left:,}/{w.wanted:,} {where(w)}" for w in same)]
        for same in zip(*(report.workloads for report in reports), strict=True)
        if any(workload.placements != same[0].placements for workload in same)
    ]
    if rows:
        yield from _capped(["PLACED DIFFERENTLY", *policies], rows, "workload")
    for report in reports:
        yield from _troubles(report, f" with {report.policy}")
    yield from (f"Note: {note}" for note in reports[0].notes)
    yield from (f"{report.policy}: {verdict(report)}" for report in reports)


def _troubles(report: SimulationResult, suffix: str) -> Iterator[str]:
    leftovers = [(each, leftover) for each in report.workloads for leftover in each.leftovers]
    if leftovers:
        yield f"Left over{suffix}:"
        for workload, leftover in leftovers[:MOST_ROWS]:
            yield f"  {workload.title}, {counted(leftover.count, 'pod')}"
            yield f"    {leftover.reason}"
        yield from rest(len(leftovers), "reason")
    if report.evictions:
        rows = [[eviction.pod, eviction.node, eviction.by] for eviction in report.evictions]
        yield from _capped([f"PREEMPTED{suffix}", "FROM", "BY"], rows, "pod")


def _capped(header: list[str], rows: list[list[str]], noun: str) -> Iterator[str]:
    yield from table([header, *rows[:MOST_ROWS]])
    yield from rest(len(rows), noun)
