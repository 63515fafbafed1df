"""A simulation as one page that needs no other file and no network."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import jinja2

from berth_scheduler.commands.simulate import wording as words
from berth_scheduler.commands.simulate.result import NodeResult, SimulationResult
from berth_scheduler.commands.simulate.text import comparison
from berth_scheduler.text import counted

MOST_ROWS = 500
# Up to this many nodes, each is a tile with its name on it.
MOST_TILES = 60


def render(reports: Sequence[SimulationResult]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("berth_scheduler.commands.simulate", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        reports=reports,
        maps=[_heat_map(report) for report in reports],
        resources=list(reports[0].usage),
        comparison=comparison(reports),
        tiles=len(reports[0].nodes) <= MOST_TILES,
        most_rows=MOST_ROWS,
        words=words,
        counted=counted,
    )


def _heat_map(report: SimulationResult) -> list[dict[str, Any]]:
    arrivals: dict[str, Counter[str]] = defaultdict(Counter)
    for workload in report.workloads:
        for node_name in workload.placements.values():
            arrivals[node_name][workload.name] += 1
    zones: dict[str, list[Any]] = defaultdict(list)
    for node in report.nodes:
        zones[node.zone].append(_cell(node, list(report.usage), arrivals[node.name]))
    return [{"zone": zone or "no zone", "nodes": nodes} for zone, nodes in sorted(zones.items())]


def _cell(node: NodeResult, resources: list[str], arrivals: Counter[str]) -> list[Any]:
    """Name, [share, text] for each resource or None where it has none, and the new pods."""
    usage = [
        [
            round(used.share, 3),
            f"{words.rounded(name, used.after)} of {words.rounded(name, used.allocatable)}",
        ]
        if (used := node.usage.get(name)) and used.allocatable
        else None
        for name in resources
    ]
    return [node.name, usage, [f"{name} x{count}" for name, count in arrivals.most_common()]]
