"""Decides whether a placed pod's pre-bind steps let it be bound. The caller keeps the clock."""

from collections.abc import Container, Mapping

from berth_scheduler.framework.contract import PluginError, PreBind
from berth_scheduler.plugins.volume_binding import VolumeBinding
from berth_scheduler.state.nodes import Nodes


class PreBindError(PluginError):
    """One step has failed. VolumeBinding's text is kube-scheduler's, prefix included."""

    def __init__(self, plugin: str, cause: str) -> None:
        prefix = "binding volumes: " if plugin == VolumeBinding.name else ""
        super().__init__("PreBind", plugin, prefix + cause)


class PreBindTimeout(PreBindError):
    def __init__(self, plugin: str, seconds: float) -> None:
        ours = f"not ready within {seconds:g} s"
        super().__init__(
            plugin, "context deadline exceeded" if plugin == VolumeBinding.name else ours
        )


def pre_binds_ready(
    steps: Mapping[str, PreBind], nodes: Nodes, waited: float, unwritten: Container[str] = ()
) -> bool:
    """True if the pod may be bound now, and False if not yet. Raises `PluginError` if never.

    `steps` is `Placement.pre_binds`, and `waited` is the seconds since they began. Each step has
    its own timeout, which matters only while that step is not ready. `unwritten` names the steps
    whose writes the API server has not all accepted yet; these are not ready, and are not asked.
    """
    pending = [
        (step.timeout, plugin)
        for plugin, step in steps.items()
        if plugin in unwritten or not _is_ready(plugin, step, nodes)
    ]
    if overdue := [(timeout, plugin) for timeout, plugin in pending if waited > timeout]:
        timeout, plugin = min(overdue)
        raise PreBindTimeout(plugin, timeout)
    return not pending


def _is_ready(plugin: str, step: PreBind, nodes: Nodes) -> bool:
    try:
        return step.ready(nodes)
    except PluginError:
        raise
    except Exception as error:  # A plugin's fault must fail one pod, and not the scheduler.
        raise PluginError("PreBind", plugin, error) from error
