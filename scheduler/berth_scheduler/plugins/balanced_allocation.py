from collections.abc import Sequence

import numpy as np

from berth_scheduler.framework.contract import Plugin, Scores
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.shared.resource_columns import scored, supply
from berth_scheduler.state.arrays import Numbers
from berth_scheduler.state.nodes import Nodes


def _balance(fractions: list[Numbers]) -> Numbers | float:
    """Overwrites the fractions. The order of operations is upstream's, to the last bit."""
    if len(fractions) < 2:
        return 100.0
    if len(fractions) == 2:
        deviation = np.subtract(fractions[0], fractions[1], out=fractions[0])
        np.abs(deviation, out=deviation)
        deviation *= 0.5
    else:
        mean = sum(fractions[1:], fractions[0]) / len(fractions)
        squares = [(fraction - mean) * (fraction - mean) for fraction in fractions]
        deviation = np.sqrt(sum(squares[1:], squares[0]) / len(fractions))
    scores: Numbers = np.subtract(1.0, deviation, out=deviation)
    scores *= 100
    return np.floor(scores, out=scores)


class NodeResourcesBalancedAllocation(Plugin):
    """Prefers nodes whose resources would be used in equal shares."""

    normalized = True

    def __init__(self, resources: Sequence[str] = ("cpu", "memory")) -> None:
        self._resources = tuple(resources)

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        requests = pod.requests
        names = scored(self._resources, requests)
        if requests.keys().isdisjoint(names):
            return None
        stock = supply(nodes, names)
        fractions = []
        for i, name in enumerate(names):
            used = nodes.requested(name) + float(requests.get(name, 0))
            np.minimum(used, stock.divisors[i], out=used)
            used /= stock.divisors[i]
            fractions.append(used)
        if stock.complete:
            return _balance(fractions)
        scores = np.empty(len(nodes))
        for present, rows in stock.mixes:
            scores[rows] = _balance([fractions[i][rows] for i in present])
        return scores
