"""A rebalancing plan for the terminal."""

from collections.abc import Iterator

from berth_scheduler.commands.rebalance.result import AppliedRebalance, RebalancePlan
from berth_scheduler.commands.shared.terminal import joined, table
from berth_scheduler.text import counted, some

MOST_LEFT_ALONE = 10


def render(plan: RebalancePlan, max_moves: int, applying: bool) -> str:
    return joined(_lines(plan, max_moves, applying))


def _lines(plan: RebalancePlan, max_moves: int, applying: bool) -> Iterator[str]:
    if plan.moves:
        rows = [[move.pod, move.node, some(move.to, 3), move.reason] for move in plan.moves]
        yield from table([["POD", "FROM", "TO (ONE OF)", "REASON"], *rows])
        yield ""
    if plan.left_alone:
        yield "Left alone:"
        for each in plan.left_alone[:MOST_LEFT_ALONE]:
            yield f"  {each.workload}: {each.problem}"
            yield f"    {each.why}"
        if (rest := len(plan.left_alone) - MOST_LEFT_ALONE) > 0:
            yield f"... and {rest:,} more; -o json lists them all"
        yield ""
    if plan.unexamined:
        full = len(plan.moves) == max_moves
        cause = (
            f"--max-moves is {max_moves}" if full else "the search is bounded; narrow it with -n"
        )
        yield f"Not examined to the end: {counted(plan.unexamined, 'problem')} ({cause})."
    if not plan.moves:
        yield "Nothing to move."
    elif not applying:
        yield f"{counted(len(plan.moves), 'move')} planned. Nothing is evicted without --apply."


def summary(applied: AppliedRebalance) -> str:
    made = counted(len(applied.moves), "move")
    if applied.stopped:
        return f"Stopped after {made}: {applied.stopped}"
    return f"Made {made}." if applied.moves else ""
