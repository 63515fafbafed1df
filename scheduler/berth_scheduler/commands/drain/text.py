"""A drain plan for the terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from berth_scheduler.commands.drain.result import DrainPlan, Fate, Outcome
from berth_scheduler.commands.shared.terminal import MOST_ROWS, joined, rest, table
from berth_scheduler.text import counted, some

_TROUBLES = {
    Fate.BLOCKED: ("Would block the drain", "would block it"),
    Fate.PENDING: ("Would stay Pending", "would stay Pending"),
    Fate.LOST: ("Would be lost", "would be lost"),
    Fate.RETURNS: ("Would come straight back", "would come straight back"),
}


def render(plan: DrainPlan) -> str:
    return joined(_lines(plan))


def _lines(plan: DrainPlan) -> Iterator[str]:
    moving = [each for each in plan.pods if each.fate is Fate.MOVES]
    if moving:
        rows = [[each.pod, each.node, each.to] for each in moving[:MOST_ROWS]]
        yield from table([["POD", "FROM", "TO"], *rows])
        yield from rest(len(moving), "pod")
    yield from _grouped(
        "Would be preempted",
        [
            (each, f"to make room for {each.preempted_by}")
            for each in plan.pods
            if each.preempted_by
        ],
    )
    for fate, (heading, _) in _TROUBLES.items():
        yield from _grouped(heading, [(e, e.reason) for e in plan.pods if e.fate is fate])
    yield from _grouped(
        "Would leave data behind",
        [(each, ", ".join(each.local_data)) for each in plan.pods if each.local_data],
    )
    for noun, pods in (("DaemonSet pod", plan.daemon_set_pods), ("static pod", plan.static_pods)):
        if pods:
            yield f"Not evicted: {counted(len(pods), noun)} ({some(pods)})"
    yield from (f"Note: {note}" for note in plan.notes)
    yield from _verdict(plan, len(moving))


def _grouped(heading: str, entries: list[tuple[Outcome, str]]) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for outcome, reason in entries:
        groups[outcome.workload, reason].append(outcome.pod.partition("/")[2])
    if groups:
        yield f"{heading}:"
        for (workload, reason), names in list(groups.items())[:MOST_ROWS]:
            yield f"  {workload}" + ("" if workload.startswith("Pod ") else f": {some(names)}")
            yield f"    {reason}"
        yield from rest(len(groups), "workload")


def _verdict(plan: DrainPlan, moving: int) -> Iterator[str]:
    nodes = some(plan.nodes) if len(plan.nodes) <= 3 else counted(len(plan.nodes), "node")
    if plan.safe:
        what = f"{counted(moving, 'pod')} would run elsewhere" if moving else "no pod is evicted"
        yield f"Safe to drain {nodes}: {what}."
        return
    if plan.orders_safe:
        worked = f"{plan.orders_safe} of {plan.orders_tried}"
        yield f"It depends on order and ties: {worked} orders tried were safe. This is the worst."
    fates = Counter(outcome.fate for outcome in plan.pods)
    parts = [f"{fates[fate]:,} {verb}" for fate, (_, verb) in _TROUBLES.items() if fates[fate]]
    yield f"Not safe to drain {nodes}: of {counted(len(plan.pods), 'pod')}, {', '.join(parts)}."
