"""The targets, and the table that holds measured runs against them."""

import statistics
from typing import NamedTuple

from benchmarks.workloads import BERTH, BINDER, COLUMN_PLUGIN, FUNCTION_PLUGIN, KUBE, WORKLOADS

RATE = "pods_a_second"
_HIGHER_IS_BETTER = (RATE, "with_events")
_PLAIN, _CONSTRAINED = ("basic", "unique"), ("spread", "anti", "prefer", "mixed")
_LARGE = (*_PLAIN, *_CONSTRAINED)


class Row(NamedTuple):
    title: str
    workloads: tuple[str, ...]
    """The row shows the one where Berth does worst."""
    targets: dict[str, float | None]
    """The least ratio against each rival. Meeting one is enough."""
    measure: str = RATE
    contender: str = BERTH


def _rate(workload, targets):
    return Row(f"Pods/s, {workload}", (workload,), targets)


ROWS = (
    *(_rate(name, {KUBE: 3}) for name in _PLAIN),
    *(_rate(name, {KUBE: 5}) for name in _CONSTRAINED),
    _rate("mixed-100", {KUBE: 2}),
    *(_rate(name, {BINDER: 0.75}) for name in (*_LARGE, "mixed-100")),
    Row("Pods/s until the last event is stored", _LARGE, {KUBE: 2}, "with_events"),
    Row("Decision time a pod, ms", _LARGE, {KUBE: 20}, "decision_ms"),
    Row("Scheduler CPU a pod, ms", _LARGE, {KUBE: 5}, "scheduler_cpu_ms"),
    *(_rate(name, {KUBE: 2, BINDER: 0.75}) for name in ("preempt-500", "preempt-5000", "claims")),
    _rate("churn", {KUBE: 3}),
    Row("Create-to-bind p99, steady, ms", ("steady",), {KUBE: 2}, "p99_ms"),
    _rate("crowded", {KUBE: 5}),
    Row("Peak memory, crowded, MiB", ("crowded",), {KUBE: 2}, "peak_mib"),
    Row("Start to first bind, crowded, s", ("crowded",), {KUBE: 1}, "first_bind_seconds"),
    Row("Pods/s, mixed, with a column plugin", ("mixed",), {BERTH: 0.9}, RATE, COLUMN_PLUGIN),
    Row("Pods/s, mixed, with a function plugin", ("mixed",), {KUBE: 1}, RATE, FUNCTION_PLUGIN),
    *(
        _rate(workload.name, dict.fromkeys(workload.contenders[1:]))
        for workload in WORKLOADS.values()
        if not workload.has_target
    ),
)


class Comparison(NamedTuple):
    ratio: float
    """Above 1, Berth is ahead."""
    ours: float
    theirs: float
    rounds: int
    workload: str


def values(runs, workload, contender, measure):
    """A measure by round. A run with a problem counts for nothing."""
    return {
        run["round"]: run["measures"][measure]
        for run in runs
        if (run["workload"], run["contender"]) == (workload, contender) and not run["problems"]
    }


def compare(runs, row, workload, rival):
    """Medians over the rounds that both ran. The ratio is taken within each round."""
    ours, theirs = (values(runs, workload, name, row.measure) for name in (row.contender, rival))
    pairs = [(ours[each], theirs[each]) for each in ours.keys() & theirs.keys()]
    if not pairs:
        return None
    higher = row.measure in _HIGHER_IS_BETTER
    ratios = [a / b if higher else b / max(a, 1e-9) for a, b in pairs]
    medians = map(statistics.median, (ratios, *zip(*pairs, strict=True)))
    return Comparison(*medians, len(pairs), workload)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _lines(runs, row):
    worst = {}
    for rival in row.targets:
        if found := [each for name in row.workloads if (each := compare(runs, row, name, rival))]:
            worst[rival] = min(found)
    met = any(each.ratio >= (row.targets[rival] or 0) for rival, each in worst.items())
    for rival, each in worst.items():
        target = row.targets[rival]
        either = "either: " if len(row.targets) > 1 else ""
        yield (
            row.title + (f" (worst: {each.workload})" if len(row.workloads) > 1 else ""),
            number(each.ours),
            rival,
            number(each.theirs),
            f"{each.ratio:.2f}x",
            f"{either}{target}x" if target else "",
            ("yes" if met else "NO") if target else "",
            str(each.rounds),
        )


def markdown(runs):
    header = ("Measure", "Berth", "Against", "Theirs", "Ratio", "Target", "Met", "Runs")
    lines = [line for row in ROWS for line in _lines(runs, row)]
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths))} |" for line in (header, rule, *lines)
    )
