"""One entry of `profiles` to the engine's `Profile`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from berth_scheduler.config.configuration import ProfileConfig
from berth_scheduler.config.merging import POINTS, merge, unknown_plugin
from berth_scheduler.config.registry import PluginEntry
from berth_scheduler.errors import FieldError, FieldPath
from berth_scheduler.framework.contract import Check, Plugin
from berth_scheduler.framework.profile import Profile
from berth_scheduler.framework.retries import Retry
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.nodes import Nodes

# These can refuse a pod at preFilter, which upstream still runs when only `filter` is disabled.
_REFUSE_EARLY = frozenset(("NodeAffinity", "VolumeRestrictions", "VolumeBinding", "VolumeZone"))


class BuiltProfile(NamedTuple):
    profile: Profile
    plugins: Mapping[str, Plugin]
    """Each plugin that runs."""
    hash_input: Any
    """All that bears on placement, for the hash."""


class _PreFilterOnly(Plugin):
    repeatable = True

    def __init__(self, plugin: Plugin) -> None:
        self.name = plugin.name
        self._plugin = plugin

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        check = self._plugin.prepare(pod, nodes)
        return check and (lambda view: [each for each in check(view) if each.overriding])

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry] | None:
        return self._plugin.retry_on(pod, nodes)


def build_profile(
    name: str, config: ProfileConfig, known: Mapping[str, PluginEntry], at: FieldPath
) -> BuiltProfile:
    merged = merge(config.plugins, known, (*at, "plugins"))
    keywords: dict[str, dict[str, Any]] = {}
    where: dict[str, FieldPath] = {}
    for i, entry in enumerate(config.plugin_config):
        here = *at, "pluginConfig", i
        if entry.name not in known:
            raise unknown_plugin(entry.name, known, (*here, "name"))
        if entry.name in keywords:
            raise FieldError((*here, "name"), f"{entry.name} is configured twice")
        where[entry.name] = *here, "args"
        keywords[entry.name] = known[entry.name].keywords(entry.args, where[entry.name])

    plugins: dict[str, Plugin] = {}
    for each in dict.fromkeys(each for point in POINTS for each in merged[point]):
        if each not in keywords:
            keywords[each] = _default_keywords(known[each])
        if plugin := known[each].build(keywords[each], where.get(each, ())):
            plugins[each] = plugin

    def running(point: str) -> list[Plugin]:
        return [plugins[each] for each in merged[point] if each in plugins]

    early = [p for p in running("preFilter") if p.name not in merged["filter"]]
    profile = Profile(
        name,
        gates=running("preEnqueue"),
        filters=[
            *(_PreFilterOnly(p) for p in early if p.name in _REFUSE_EARLY),
            *running("filter"),
        ],
        scorers=[(p, merged["score"][p.name]) for p in running("score") if p.implements("score")],
        binders=[
            p for p in running("reserve") if p.name != "VolumeBinding" or p in running("filter")
        ],
        preempts="DefaultPreemption" in merged["postFilter"],
    )
    hash_input = (
        [[p.name for p in each] for each in (profile.gates, profile.filters, running("filter"))],
        [p.name for p in profile.binders],
        sorted((p.name, weight) for p, weight in profile.scorers),
        profile.preempts,
        {each: (keywords[each], known[each].source) for each in plugins},
    )
    return BuiltProfile(profile, plugins, hash_input)


def _default_keywords(known: PluginEntry) -> dict[str, Any]:
    try:
        return known.keywords({}, ())
    except FieldError as error:
        cause = f"plugin {known.name} needs args under pluginConfig in a --config file: {error}"
        raise FieldError((), cause) from None
