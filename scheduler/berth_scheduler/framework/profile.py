"""A profile: the plugins that one scheduler name runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from berth_scheduler.framework.contract import Plugin, PluginError
from berth_scheduler.framework.gang_domain import GangDomain
from berth_scheduler.framework.readable import Readable
from berth_scheduler.framework.victim_policy import LowerPriority, VictimPolicy
from berth_scheduler.model.pod import DEFAULT_SCHEDULER, Pod


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    gates: Sequence[Plugin]
    filters: Sequence[Plugin]
    scorers: Sequence[tuple[Plugin, int]]
    """Each with its weight."""
    binders: Sequence[Plugin]
    """Those that implement `pre_bind`, `reserve` or `unreserve`."""
    preempts: bool = True
    stand_in: bool = False
    """The policy does not serve this name. A command judges the other scheduler's pods by it."""
    victim_policy: VictimPolicy = field(default_factory=LowerPriority)

    @classmethod
    def of(cls, name: str, plugins: Sequence[Plugin], preempts: bool = True) -> "Profile":
        """Run each plugin at every step that it implements."""

        def having(*steps: str) -> list[Plugin]:
            return [plugin for plugin in plugins if any(map(plugin.implements, steps))]

        return cls(
            name,
            having("pre_enqueue"),
            having("prepare", "filter"),
            [(plugin, plugin.weight) for plugin in having("score")],
            having("pre_bind", "reserve", "unreserve"),
            preempts,
        )

    def standing_in_for(self, name: str) -> "Profile":
        return replace(self, name=name, stand_in=True)

    @property
    def honours_gangs(self) -> bool:
        """kube-scheduler ignores PodGroups. Berth honours them, even under its name."""
        return not (self.stand_in and self.name == DEFAULT_SCHEDULER)

    def holds_back(self, pod: Pod) -> str:
        """Why a gate keeps the pod out of the queue, if one does. Raises `PluginError`."""
        for plugin in self.gates:
            try:
                if reason := plugin.pre_enqueue(pod):
                    return reason
            except PluginError:
                raise
            except Exception as error:
                raise PluginError("PreEnqueue", plugin.name, error) from error
        return ""

    @cached_property
    def all_filters(self) -> Sequence[Plugin]:
        return Readable(), *([GangDomain()] if self.honours_gangs else []), *self.filters

    @cached_property
    def reservers(self) -> Sequence[Plugin]:
        return [p for p in self.binders if p.implements("reserve") or p.implements("unreserve")]

    @cached_property
    def repeatable(self) -> bool:
        return all(plugin.repeatable for plugin in self.filters)
