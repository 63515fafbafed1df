"""Upstream's integer arithmetic on arrays of doubles, which NumPy divides several times faster.

The floor of a correctly rounded quotient equals integer division while the dividend is below 2**53.
"""

import numpy as np

from berth_scheduler.state.arrays import Numbers
from berth_scheduler.state.nodes import Nodes


def percent(part: Numbers, whole: Numbers | float) -> Numbers:
    """`part * 100 div whole`. Overwrites `part`."""
    part *= 100
    part /= whole
    return np.floor(part, out=part)


def percent_of_best(raw: Numbers, nodes: Nodes) -> Numbers | float:
    best = nodes.of_feasible(raw).max()
    return percent(raw.copy(), best) if best else 0.0


def stretched(raw: Numbers, nodes: Nodes) -> Numbers | float:
    """0 for the worst feasible node and 100 for the best, or 0 for all if they are equal."""
    feasible = nodes.of_feasible(raw)
    worst, best = feasible.min(), feasible.max()
    if worst == best:
        return 0.0
    scores: Numbers = raw - worst
    scores /= best - worst  # Upstream divides first, which gives 28 for 29 of 100.
    scores *= 100
    return np.floor(scores, out=scores)
