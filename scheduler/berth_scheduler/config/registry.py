"""The plugin names that a configuration may use."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from berth_scheduler.config.builtin_args import BUILTIN_ARGS, Args
from berth_scheduler.config.configuration import API_VERSION
from berth_scheduler.config.defaults import DEFAULT_PLUGINS
from berth_scheduler.config.fields import read_fields
from berth_scheduler.errors import BerthError, FieldError, FieldPath
from berth_scheduler.framework.contract import Plugin
from berth_scheduler.framework.faults import describe
from berth_scheduler.framework.functions import FunctionPlugin
from berth_scheduler.framework.guard import Guarded
from berth_scheduler.plugins.pack_accelerators import PackAccelerators

_FILTER = "preFilter filter"
_SCORE = "preScore score"

# Upstream's default plugins in its order, each with its extension points there. Those that have no
# class are parts of the engine.
_UPSTREAM = {
    "SchedulingGates": "preEnqueue",
    "PrioritySort": "queueSort",
    "NodeUnschedulable": "filter",
    "NodeName": "filter",
    "TaintToleration": f"filter {_SCORE}",
    "NodeAffinity": f"{_FILTER} {_SCORE}",
    "NodePorts": _FILTER,
    "NodeResourcesFit": f"{_FILTER} {_SCORE}",
    "VolumeRestrictions": _FILTER,
    "NodeVolumeLimits": _FILTER,
    "VolumeBinding": f"{_FILTER} {_SCORE} reserve preBind",
    "VolumeZone": _FILTER,
    "PodTopologySpread": f"{_FILTER} {_SCORE}",
    "InterPodAffinity": f"{_FILTER} {_SCORE}",
    "DynamicResources": f"preEnqueue {_FILTER} postFilter reserve preBind",
    "DefaultPreemption": "preEnqueue postFilter",
    "NodeResourcesBalancedAllocation": _SCORE,
    "ImageLocality": "score",
    "DefaultBinder": "bind",
}
_POINTS_OF_STEP = {
    "pre_enqueue": "preEnqueue",
    "prepare": _FILTER,
    "filter": _FILTER,
    "score": _SCORE,
    "pre_bind": "reserve preBind",
    "reserve": "reserve preBind",
    "unreserve": "reserve preBind",
}


@dataclass(frozen=True)
class PluginEntry:
    name: str
    plugin: type[Plugin] | None
    points: frozenset[str]
    default: bool = True
    """It runs unless a configuration disables it."""
    source: str | None = None
    """A user's plugin has the text of its module here."""

    @property
    def upstream(self) -> bool:
        return self.name in _UPSTREAM

    def keywords(self, args: Mapping[str, Any], at: FieldPath) -> dict[str, Any]:
        """Check a configuration's args, and turn them into those of the constructor."""
        args = dict(args)
        for key, wanted in ("apiVersion", API_VERSION), ("kind", f"{self.name}Args"):
            if args.pop(key, wanted) != wanted:
                raise FieldError((*at, key), f"expected {wanted}")
        if self.upstream:
            return read_fields(args, BUILTIN_ARGS.get(self.name, Args), at).keywords(at)
        assert self.plugin
        return msgspec.structs.asdict(read_fields(args, _args_shape(self.plugin), at))

    def build(self, keywords: Mapping[str, Any], at: FieldPath) -> Plugin | None:
        if self.plugin is None:
            return None
        try:
            plugin = self.plugin(**keywords)
        except (Exception, SystemExit) as error:
            raise FieldError(at, f"plugin {self.name} did not start: {describe(error)}") from error
        return plugin if self.source is None else Guarded(plugin, self.name)


def describe_plugin(plugin: type[Plugin], source: str | None, default: bool = True) -> PluginEntry:
    points = frozenset(
        point
        for step, points in _POINTS_OF_STEP.items()
        if getattr(plugin, step) is not getattr(Plugin, step)
        for point in points.split()
    )
    if not points:
        raise BerthError(
            f"plugin {plugin.name} defines none of {', '.join(_POINTS_OF_STEP)}; "
            "if it is a base class, start its name with _"
        )
    for step in *_POINTS_OF_STEP, "refresh":
        if inspect.iscoroutinefunction(getattr(plugin, step)):
            raise BerthError(f"plugin {plugin.name}: {step} cannot be async")
    if type(plugin.weight) is not int or not 0 < plugin.weight < 2**31:
        raise BerthError(f"plugin {plugin.name}: weight must be a whole number, 1 or more")
    return PluginEntry(plugin.name, plugin, points, default, source)


def builtins() -> dict[str, PluginEntry]:
    classes = {plugin.name: plugin for plugin in DEFAULT_PLUGINS}
    known = {
        name: PluginEntry(name, classes.get(name), frozenset(points.split()))
        for name, points in _UPSTREAM.items()
    }
    return {**known, PackAccelerators.name: describe_plugin(PackAccelerators, None, default=False)}


def _args_shape(plugin: type[Plugin]) -> type[msgspec.Struct]:
    """A class's args are those of its constructor, and a function's are its keyword-only ones."""
    is_function = issubclass(plugin, FunctionPlugin)
    try:
        target = plugin.function if issubclass(plugin, FunctionPlugin) else plugin
        fields = [
            (
                each.name,
                Any if each.annotation is each.empty else each.annotation,
                _default(each.default),
            )
            for each in inspect.signature(target, eval_str=True).parameters.values()
            if each.kind is each.KEYWORD_ONLY
            or (each.kind is each.POSITIONAL_OR_KEYWORD and not is_function)
        ]
        shape = msgspec.defstruct(
            "Args", fields, kw_only=True, rename="camel", forbid_unknown_fields=True
        )
        msgspec.inspect.type_info(shape)
    except (NameError, TypeError, AttributeError) as error:
        raise BerthError(f"plugin {plugin.name}: cannot read its args' types: {error}") from None
    return shape


def _default(value: Any) -> Any:
    if value is inspect.Parameter.empty:
        return msgspec.NODEFAULT
    return msgspec.field(default_factory=lambda: value)  # msgspec refuses a mutable default.
