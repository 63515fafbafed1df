"""Finds users' plugins in files, modules and installed packages."""

import importlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from berth_scheduler.config.registry import PluginEntry, builtins, describe_plugin
from berth_scheduler.errors import BerthError
from berth_scheduler.framework.contract import Plugin
from berth_scheduler.framework.faults import describe
from berth_scheduler.framework.functions import plugin_class
from berth_scheduler.text import did_you_mean

ENTRY_POINT_GROUP = "berth.plugins"


def known_plugins(flags: Sequence[str]) -> dict[str, PluginEntry]:
    """The built-in plugins, then the installed ones, then those of each `--plugin` in turn."""
    known = builtins()
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        origin = f"entry point {point.name} ({point.value})"
        register(known, _plugins_in(_run(origin, point.load), origin))
    files: set[Path] = set()
    for flag in flags:
        origin, path = f"--plugin {flag}", Path(flag)
        if flag in known:
            known[flag] = replace(known[flag], default=True)
        elif all(map(str.isidentifier, flag.split("."))) and not flag.endswith(".py"):
            register(known, _plugins_in(_import(flag, origin, known), origin))
        elif path.absolute() not in files:
            files.add(path.absolute())
            register(known, _plugins_in(_execute(path, origin), origin))
    return known


def register(known: dict[str, PluginEntry], plugins: Iterable[type[Plugin]]) -> None:
    for plugin in plugins:
        if not (isinstance(plugin.name, str) and plugin.name):
            raise BerthError(f"plugin {plugin.__name__}: its name must be text")
        if plugin.name not in known:
            known[plugin.name] = describe_plugin(plugin, _source(plugin))
        elif known[plugin.name].plugin is plugin:
            known[plugin.name] = replace(known[plugin.name], default=True)
        else:
            raise BerthError(f"two plugins are named {plugin.name}; rename one")


def _run(origin: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except (Exception, SystemExit) as error:
        raise BerthError(f"{origin}: {describe(error)}") from error


def _import(name: str, origin: str, known: dict[str, PluginEntry]) -> ModuleType:
    def load() -> ModuleType | None:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            return None

    module: ModuleType | None = _run(origin, load)
    if module is None:
        hint = did_you_mean(name, known, cutoff=0.7) or "; a file's name must end in .py"
        raise BerthError(f"{origin}: no such module is installed{hint}")
    return module


def _execute(path: Path, origin: str) -> ModuleType:
    """Run a file under a name of its own, so that `queue.py` or `random.py` shadows nothing."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise BerthError(f"{origin}: {error.strerror}") from None
    module = ModuleType(f"berth_plugin_{len(sys.modules)}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    # The file may import its neighbours. Symbolic links are not resolved, because in a mounted
    # ConfigMap the folder behind them is replaced at each update.
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    _run(origin, lambda: exec(compile(source, str(path), "exec"), vars(module)))
    return module


def _plugins_in(loaded: object, origin: str) -> list[type[Plugin]]:
    values = _public(loaded) if isinstance(loaded, ModuleType) else [loaded]
    found = list(filter(None, map(plugin_class, values)))
    if not found:
        raise BerthError(
            f"{origin}: no plugin here; expected a function under @berth.filter or @berth.score, "
            "or a subclass of berth.Plugin"
        )
    return found


def _public(module: ModuleType) -> Iterator[object]:
    """What `__all__` lists or, without it, what the module and its submodules define."""
    names = vars(module)
    if "__all__" in names:
        yield from map(names.get, names["__all__"])
        return
    for name, value in names.items():
        plugin = None if name.startswith("_") else plugin_class(value)
        if plugin and f"{plugin.__module__}.".startswith(f"{module.__name__}."):
            yield plugin


def _source(plugin: type[Plugin]) -> str:
    """The text of the plugin's module, for the policy's hash. CRLF is read as LF, as on Linux."""
    file = getattr(sys.modules.get(plugin.__module__), "__file__", None) or ""
    if file.endswith(".py") and Path(file).is_file():
        return decode_source(Path(file).read_bytes())
    return plugin.__qualname__
