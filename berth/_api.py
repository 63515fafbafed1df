"""The one list of the names that `berth` exports."""

from berth_scheduler.framework.contract import (
    Plugin,
    PluginError,
    PreBind,
    Rejection,
    Scores,
    Stale,
    Unschedulable,
)
from berth_scheduler.framework.functions import filter, score
from berth_scheduler.framework.retries import Change, PodEvent, Retry
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.nodes import Nodes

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
