"""The plugin contract. Built-in plugins and users' plugins are written against the same one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from berth_scheduler.framework.retries import Retry
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.storage import Storage
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.nodes import Nodes

Scores = Numbers | float | None
"""A number for each node, one number for all of them, or None for no opinion."""


class Rejection(NamedTuple):
    mask: Mask
    """True for each node that the pod may not use."""
    reason: str
    """Follows a count of nodes in the message: "node(s) are spot instances"."""
    evictable: bool | Mask = False
    """Whether evicting pods from such a node could help."""
    overriding: bool = False
    """Reported for its nodes even if an earlier plugin rejected them too."""
    code: str = ""
    """A stable name for the cause, for programs. The reason's wording may change."""


def unsatisfied(*plugins: str) -> str:
    """kube-scheduler's reason for plugins that give none of their own."""
    return f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(set(plugins)))}]"


Check = Callable[[Nodes], Iterable[Rejection]]


class Unschedulable(Exception):
    """Raised by `prepare` to refuse a pod on every node. Its text is the pod's message."""


class Stale(Unschedulable):
    """Raised by `Plugin.refreshed`. A score is then skipped, and a filter holds its pod back."""


class PluginError(Exception):
    """A plugin raised, or returned nonsense. It fails one pod's attempt and nothing else."""

    def __init__(self, stage: str, plugin: str, cause: object) -> None:
        if isinstance(cause, Exception):
            cause = f"{type(cause).__name__}: {cause}"
        super().__init__(f'running {stage} plugin "{plugin}": {cause}')
        self.plugin = plugin


class Write(NamedTuple):
    """A merge patch to a claim or a volume."""

    kind: Kind
    result: Storage
    """The object as it will be. Later decisions see it at once."""
    patch: Mapping[str, Any]


class PreBind(NamedTuple):
    """What must happen between the decision and the bind."""

    writes: Sequence[Write]
    ready: Callable[[Nodes], bool]
    """Asked once a second, and when a claim of the pod changes.

    Raises `PluginError` once it can never be true.
    """
    timeout: float


class Plugin:
    """Override the steps that you need. They run in the order in which they stand here."""

    name: str
    """The class's name, unless set."""
    weight: int = 1
    normalized: bool = False
    """`score` returns whole numbers from 0 to 100. Otherwise Berth scales it to that range."""
    reports_all: bool = False
    """A node is counted under each of this plugin's rejections, not only under the first."""
    repeatable: bool = False
    """Its filter reads only `pod.template` and `nodes`, so siblings may share a failure."""
    refresh_seconds: float = 30
    """The pause between calls of `refresh`."""
    stale_seconds: float | None = None
    """How long a result of `refresh` may be used. None is four pauses, and `math.inf` for ever."""
    _latest: Callable[[], Any]

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def refresh(self) -> Any:
        """Fetch outside data and return it. Runs in a thread of its own, so it may block."""

    @property
    def refreshed(self) -> Any:
        """What `refresh` last returned. Raises `Stale` if there is nothing recent enough."""
        return self._latest()

    def pre_enqueue(self, pod: Pod) -> str | None:
        """Return a reason to hold the pod back. It is asked again when the pod changes."""
        return None

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        """Do the work that a filter needs once for each pod, over all nodes.

        Return the filter, or None to skip it. It may be called many times, with some of the nodes
        and with pods added or removed.
        """
        return partial(self.filter, pod)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterable[Rejection]:
        return ()

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry] | None:
        """The changes that could cure this plugin's rejections. None is any, with backoff.

        Pods of one template share the answer.
        """
        return None

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        """Higher is better. Only called when more than one node is feasible."""
        return None

    def pre_bind(self, pod: Pod, node: Node, nodes: Nodes) -> PreBind | None:
        return None

    def reserve(self, pod: Pod, node: Node) -> None:
        """This scheduler has chosen the node, perhaps in a trial. For a hold on something outside.

        It is not told of pods that end or that others place. To count pods, use a tally or derived
        state.
        """

    def unreserve(self, pod: Pod, node: Node) -> None:
        """Undo `reserve`: the bind failed, or it was only a trial."""

    def implements(self, step: str) -> bool:
        return getattr(type(self), step) is not getattr(Plugin, step)
