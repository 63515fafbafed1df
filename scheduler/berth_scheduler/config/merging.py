"""Which plugins run at each extension point, by kube-scheduler's rules."""

from collections.abc import Mapping
from typing import Any, get_args

from berth_scheduler.config.configuration import PluginSet, Point
from berth_scheduler.config.fields import read_fields
from berth_scheduler.config.registry import PluginEntry
from berth_scheduler.errors import FieldError, FieldPath
from berth_scheduler.text import did_you_mean

POINTS: tuple[str, ...] = get_args(Point)
MULTI_POINT = "multiPoint"

Weights = dict[str, int]
"""Plugin names in running order, each with its weight."""

# Old configurations disable these, which is harmless. Enabling one is an error, as upstream.
_RETIRED = frozenset(("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits"))

# These plugins cannot run at filter or score unless they also run at preFilter or preScore.
# kube-scheduler starts with such a configuration and then fails every pod, so Berth refuses it.
_NEED_PRE_POINT = {
    ("filter", "preFilter"): {
        "NodePorts",
        "NodeResourcesFit",
        "VolumeRestrictions",
        "VolumeBinding",
        "PodTopologySpread",
        "InterPodAffinity",
    },
    ("score", "preScore"): {"TaintToleration", "PodTopologySpread", "InterPodAffinity"},
}


def merge(
    plugins: Mapping[str, Any], known: Mapping[str, PluginEntry], at: FieldPath
) -> dict[str, Weights]:
    """The plugins of each point and of `multiPoint`, given a profile's `plugins`."""
    sets = {point: PluginSet() for point in (MULTI_POINT, *POINTS)}
    for point, value in plugins.items():
        if point not in sets:
            raise FieldError((*at, point), f"unknown field{did_you_mean(point, sets, cutoff=0.7)}")
        sets[point] = read_fields(value, PluginSet, (*at, point))
        _check(point, sets[point], known, (*at, point))

    everywhere = _multi_point(sets[MULTI_POINT], known)
    merged = {point: _at_point(point, sets[point], everywhere, known) for point in POINTS}
    for point, needed in ("queueSort", "PrioritySort"), ("bind", "DefaultBinder"):
        if not merged[point]:
            raise FieldError((*at, point), f"{needed} must be enabled")
    for (point, first), dependants in _NEED_PRE_POINT.items():
        for name in merged[point]:
            if name in dependants and name not in merged[first]:
                raise FieldError((*at, first), f"{name} runs at {point}, so it must run here too")
    for name in merged["reserve"].keys() ^ merged["preBind"].keys():
        if known[name].plugin:
            raise FieldError(at, f"{name} must run at both reserve and preBind, or at neither")
    return {MULTI_POINT: everywhere, **merged}


def unknown_plugin(name: str, known: Mapping[str, PluginEntry], at: FieldPath) -> FieldError:
    hint = did_you_mean(name, known, cutoff=0.7) or "; if it is yours, load it with --plugin"
    return FieldError(at, f"unknown plugin {name}{hint}")


def _check(point: str, given: PluginSet, known: Mapping[str, PluginEntry], at: FieldPath) -> None:
    for i, entry in enumerate(given.disabled):
        # kube-scheduler ignores a misspelt name here, and so runs the plugin that was meant to be
        # off. Berth refuses the name.
        if entry.name not in known and entry.name not in ("*", "SelectorSpread", *_RETIRED):
            raise unknown_plugin(entry.name, known, (*at, "disabled", i, "name"))
    seen = set()
    for i, entry in enumerate(given.enabled):
        where = *at, "enabled", i, "name"
        if entry.name in _RETIRED:
            raise FieldError(where, f"{entry.name} no longer exists; NodeVolumeLimits replaced it")
        if entry.name not in known:
            raise unknown_plugin(entry.name, known, where)
        if entry.name in seen:
            raise FieldError(where, f"{entry.name} is enabled twice")
        if point != MULTI_POINT and point not in known[entry.name].points:
            raise FieldError(where, f"{entry.name} does not extend {point}")
        seen.add(entry.name)


def _enabled(given: PluginSet, known: Mapping[str, PluginEntry]) -> Weights:
    """An entry with no weight gets 1 for a kube-scheduler plugin, and else the class's weight."""
    return {
        entry.name: entry.weight
        or (1 if known[entry.name].upstream else _weight(known[entry.name]))
        for entry in given.enabled
    }


def _weight(known: PluginEntry) -> int:
    return known.plugin.weight if known.plugin else 1


def _multi_point(given: PluginSet, known: Mapping[str, PluginEntry]) -> Weights:
    disabled = {entry.name for entry in given.disabled}
    defaults = {
        name: _weight(each)
        for name, each in known.items()
        if each.default and disabled.isdisjoint(("*", name))
    }
    return defaults | _enabled(given, known)


def _at_point(
    point: str, given: PluginSet, everywhere: Weights, known: Mapping[str, PluginEntry]
) -> Weights:
    enabled = _enabled(given, known)
    disabled = {entry.name for entry in given.disabled}
    if "*" in disabled:
        return enabled
    supplied = {
        name: weight
        for name, weight in everywhere.items()
        if point in known[name].points and name not in disabled
    }
    overrides = {name: weight for name, weight in enabled.items() if name in supplied}
    # kube-scheduler's order: plugins that both this point and multiPoint enable, then the rest of
    # multiPoint, then the rest of this point. The weights of this point win.
    return overrides | supplied | enabled
