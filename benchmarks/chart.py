"""A bar chart of pods bound a second, as SVG."""

import statistics

from benchmarks.table import RATE, number, values
from benchmarks.workloads import BERTH, BINDER, KUBE, WORKLOADS, Arrival

_SERIES = {
    BERTH: ("Berth", "#0b6bcb"),
    KUBE: ("kube-scheduler", "#e08a1e"),
    BINDER: ("A binder that decides nothing", "#b8bec6"),
}
_WIDTH, _LEFT, _RIGHT, _TOP, _BAR, _GAP = 760, 120, 60, 66, 13, 12


def svg(runs):
    groups = {
        name: {
            contender: statistics.median(rates.values())
            for contender in _SERIES
            if (rates := values(runs, name, contender, RATE))
        }
        for name, workload in WORKLOADS.items()
        if workload.arrival is not Arrival.STEADY
    }
    longest = max((rate for bars in groups.values() for rate in bars.values()), default=1)
    parts = ['<text x="16" y="24" font-size="15" font-weight="600">Pods bound a second</text>']
    for (label, colour), x in zip(_SERIES.values(), (_LEFT, _LEFT + 80, _LEFT + 210), strict=True):
        parts.append(_bar(x, 38, _BAR - 1, colour, label))
    y = _TOP
    for name, bars in groups.items():
        if bars:
            middle = y + len(bars) * _BAR / 2 + 4
            parts.append(f'<text x="{_LEFT - 8}" y="{middle}" text-anchor="end">{name}</text>')
            for contender, rate in bars.items():
                length = rate / longest * (_WIDTH - _LEFT - _RIGHT)
                parts.append(_bar(_LEFT, y, length, _SERIES[contender][1], number(rate)))
                y += _BAR
            y += _GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y}" role="img" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">'
        '<title>Pods bound a second</title><rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _bar(x, y, length, colour, label):
    return (
        f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{_BAR - 1}" fill="{colour}"/>'
        f'<text x="{x + length + 5:.1f}" y="{y + 10}" font-size="11">{label}</text>'
    )
