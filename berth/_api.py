"""The one list of the names that `berth` exports."""

from berth_scheduler.framework.contract import (
    Check,
    Plugin,
    PluginError,
    PreBind,
    Rejection,
    Scores,
    Stale,
    Unschedulable,
    Write,
)
from berth_scheduler.framework.functions import filter, score
from berth_scheduler.framework.retries import Change, PodEvent, Retry
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import NotKeptError, Pod, Template
from berth_scheduler.model.records import Record
from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.model.storage import Claim, Volume
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.derived import DerivedState
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.tallies import Tally

__all__ = [
    "Change",
    "Check",
    "Claim",
    "DerivedState",
    "IndexKeys",
    "Kind",
    "Mask",
    "Node",
    "Nodes",
    "NotKeptError",
    "Numbers",
    "Plugin",
    "PluginError",
    "Pod",
    "PodEvent",
    "PreBind",
    "Record",
    "Rejection",
    "Retry",
    "Scores",
    "Stale",
    "Tally",
    "Template",
    "Unschedulable",
    "Volume",
    "Write",
    "filter",
    "score",
]
