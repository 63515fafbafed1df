"""A profile: the plugins that one scheduler name runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from berth_scheduler.framework.contract import Plugin, PluginError
from berth_scheduler.framework.readable import Readable
from berth_scheduler.model.pod import Pod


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

    def holds_back(self, pod: Pod) -> bool:
        """Whether a gate keeps the pod out of the queue. Raises `PluginError`."""
        for plugin in self.gates:
            try:
                if plugin.pre_enqueue(pod):
                    return True
            except PluginError:
                raise
            except Exception as error:
                raise PluginError("PreEnqueue", plugin.name, error) from error
        return False

    @cached_property
    def all_filters(self) -> Sequence[Plugin]:
        return Readable(), *self.filters

    @cached_property
    def repeatable(self) -> bool:
        return all(plugin.repeatable for plugin in self.filters)
