"""An explanation for the terminal."""

from collections.abc import Iterator

from berth_scheduler.commands.explain.result import Explanation
from berth_scheduler.commands.shared.terminal import joined, table
from berth_scheduler.text import counted, some

MOST_GROUPS = 12
_HOW = {
    "scheduler": "The scheduler {} placed it.",
    "nodeName": "No scheduler placed it: it was created with spec.nodeName.",
    "static": "It is a static pod: the node's kubelet runs it from a file.",
}


def render(found: Explanation) -> str:
    sections = (_opening, _groups, _nearest, _remedies, _scores)
    return "\n\n".join(filter(None, (joined(section(found)) for section in sections)))


def _opening(found: Explanation) -> Iterator[str]:
    if found.node:
        yield f"{found.pod} is {found.phase} on {found.node}."
        yield _HOW[found.placed_by].format(found.scheduler_name)
    elif found.gang:
        yield f"{found.pod} is {found.phase}, for {found.scheduler_name}."
    else:
        fit = f"{found.fitting:,} of {counted(found.nodes, 'node')}"
        yield f"{found.pod} is {found.phase}, for {found.scheduler_name}. It fits on {fit}."
    yield from (finding.text for finding in found.findings)
    if found.message and found.fitting:
        yield f"Last word on it: {found.message}"


def _groups(found: Explanation) -> Iterator[str]:
    if not found.groups or found.fitting:
        return
    yield f"What rules each node out{' for the next member' if found.gang else ''}:"
    for group in found.groups[:MOST_GROUPS]:
        yield f"  {counted(len(group.nodes), 'node')}: {some(group.nodes)}"
        yield from (f"    - {rule.reason.removeprefix('node(s) ')}" for rule in group.rules)
    if rest := sum(len(group.nodes) for group in found.groups[MOST_GROUPS:]):
        yield f"  ... and {counted(rest, 'node')} in smaller groups; -o json lists them all"


def _nearest(found: Explanation) -> Iterator[str]:
    if found.nearest:
        yield "Nearest misses:"
        yield from (f"  {miss.node}: {'; '.join(miss.wants)}" for miss in found.nearest)


def _remedies(found: Explanation) -> Iterator[str]:
    if preemption := found.preemption:
        yield f"Its scheduler can preempt {some(preemption.victims)} on {some(preemption.nodes)}."
    if suggestion := found.suggestion:
        what = "A change that lets the gang" if found.gang else "The smallest change that lets it"
        yield f"{what} fit (checked by a trial):"
        yield from (f"  - {change.text}" for change in suggestion.changes)
        yield f"  It then fits on {some(suggestion.nodes)}."
    elif found.nearest and not found.gang:
        yield "Found no change to its requests or constraints, and no pods to move, that would do."
    if new := found.new_nodes:
        yield f"With {counted(new.count, 'more node')} like {new.like}, it fits as it is."


def _scores(found: Explanation) -> Iterator[str]:
    if not found.scores:
        return
    yield f"Weighted scores of the best nodes now ({counted(found.fitting, 'node')} would do):"
    header = [f"{s.node} (its node)" if s.node == found.node else s.node for s in found.scores]
    rows = [
        [plugin, *(f"{score.plugins[plugin]:g}" for score in found.scores)]
        for plugin in found.scores[0].plugins
    ]
    totals = ["Total", *(f"{score.total:g}" for score in found.scores)]
    yield from table([["", *header], *rows, totals], indent="  ")
