"""Berth's plugin API. See docs/plugins.md.

Names load on first use, since NumPy would slow every start of the `berth` command.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Change",
    "Kind",
    "Mask",
    "Node",
    "Nodes",
    "Plugin",
    "PluginError",
    "Pod",
    "PodEvent",
    "PreBind",
    "Rejection",
    "Retry",
    "Scores",
    "Stale",
    "Unschedulable",
    "filter",
    "score",
]

if TYPE_CHECKING:
    from scheduler.model.kinds import Kind
    from scheduler.model.node import Node
    from scheduler.model.pod import Pod
    from scheduler.plugins.changes import Change, PodEvent, Retry
    from scheduler.plugins.contract import (
        Plugin,
        PluginError,
        PreBind,
        Rejection,
        Scores,
        Stale,
        Unschedulable,
    )
    from scheduler.plugins.functions import filter, score
    from scheduler.state.arrays import Mask
    from scheduler.state.view import Nodes
else:
    # Between them, these modules define or import every public name.
    _HOMES = (
        "scheduler.plugins.functions",
        "scheduler.plugins.contract",
        "scheduler.plugins.changes",
    )

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'berth' has no attribute {name!r}")
        homes = [vars(import_module(home)) for home in _HOMES]
        value = globals()[name] = next(home[name] for home in homes if name in home)
        return value

    def __dir__() -> list[str]:
        return __all__
