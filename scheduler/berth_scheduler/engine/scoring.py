"""Which of the feasible nodes is best."""

from collections.abc import Iterator
from math import inf
from random import Random

import numpy as np

from berth_scheduler.framework.contract import Plugin, PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.shared.scaling import stretched
from berth_scheduler.state.arrays import Mask, Numbers, Rows
from berth_scheduler.state.nodes import Nodes


def scores(
    profile: Profile, pod: Pod, nodes: Nodes, feasible: Mask | None
) -> Iterator[tuple[Plugin, Numbers | float]]:
    """The weighted scores of each plugin that has an opinion, over all nodes.

    They mean nothing outside `feasible`, where None stands for every node.
    """
    if feasible is not None:
        nodes = nodes.narrowed(feasible)
    for plugin, weight in profile.scorers:
        try:
            result = plugin.score(pod, nodes)
            if result is None:
                continue
            if not plugin.normalized:
                result = stretched(result, nodes) if isinstance(result, np.ndarray) else 0.0
        except PluginError:
            raise
        except Exception as error:
            raise PluginError("Score", plugin.name, error) from error
        yield plugin, result if weight == 1 else result * weight


def best_rows(profile: Profile, pod: Pod, nodes: Nodes, feasible: Mask | None) -> Rows:
    """The feasible nodes that tie for the top total. A lone one is not scored."""
    if feasible is None and len(nodes) == 1:
        return np.zeros(1, np.intp)
    if feasible is not None and np.count_nonzero(feasible) == 1:
        return feasible.nonzero()[0]
    # One number for all nodes changes no order, so only arrays are summed.
    arrays = [
        each for _, each in scores(profile, pod, nodes, feasible) if isinstance(each, np.ndarray)
    ]
    # The first addition makes a new array, since a plugin may keep the one that it returned.
    total = arrays[0] + arrays[1] if len(arrays) > 1 else sum(arrays, np.zeros(len(nodes)))
    for array in arrays[2:]:
        total += array
    if feasible is not None:
        np.putmask(total, ~feasible, -inf)
    rows: Rows = (total == total[total.argmax()]).nonzero()[0]
    return rows


def any_of(rows: Rows, rng: Random) -> int:
    return int(rows[int(rng.random() * len(rows))])
