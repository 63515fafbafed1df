"""Berth's plugin API. See docs/plugins.md.

Names load on first use, since NumPy would slow every start of the `berth` command.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from berth._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        api = import_module("berth._api")
        if name == "__all__" or name in api.__all__:
            value = globals()[name] = getattr(api, name)
            return value
        raise AttributeError(f"module 'berth' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
