"""Plugins that are one function of a pod and a node."""

import inspect
import reprlib
import struct
from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress, repeat
from numbers import Real
from typing import Any, ClassVar, TypeVar, overload

import numpy as np

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Plugin, PluginError, Rejection, Scores, unsatisfied
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.nodes import Nodes

Predicate = TypeVar("Predicate", bound=Callable[..., bool])
Rating = TypeVar("Rating", bound=Callable[..., float])
Refresh = Callable[[], Any]

_ATTRIBUTE = "_berth_plugin"


class FunctionPlugin(Plugin):
    function: ClassVar[Any]
    cache: ClassVar[bool]

    def __init__(self, **args: Any) -> None:
        self._function = partial(self.function, **args) if args else self.function

    def _answers(self, pod: Pod, nodes: Nodes | list[Node]) -> list[Any]:
        """`map` keeps the loop in C. The function's own time is then nearly all of the cost."""
        data = [repeat(self.refreshed)] if self.implements("refresh") else []
        answers = list(map(self._function, repeat(pod), nodes, *data))
        if len(answers) < len(nodes):  # `map` takes a StopIteration for the end of the nodes.
            raise RuntimeError("the function raised StopIteration")
        return answers

    def _numbers(
        self, stage: str, answers: list[Any], nodes: Nodes | list[Node], wanted: str
    ) -> Numbers:
        """`struct` takes 16 µs for 5,000 answers. `np.array` takes 63, and would accept text."""
        try:
            return np.frombuffer(struct.Struct(f"{len(answers)}d").pack(*answers))
        except struct.error:
            for answer, node in zip(answers, nodes, strict=True):
                if not isinstance(answer, Real | np.bool_):
                    raise self._wrong_answer(stage, answer, node, wanted) from None
            raise OverflowError("the function returned a number too large for a float") from None

    def _wrong_answer(self, stage: str, answer: object, node: Node, wanted: str) -> PluginError:
        cause = f"returned {reprlib.repr(answer)} for node {node.name}; expected {wanted}"
        return PluginError(stage, self.name, cause)


class _FunctionFilter(FunctionPlugin):
    reason: ClassVar[str]
    code: ClassVar[str]
    evictable: ClassVar[bool]

    def filter(self, pod: Pod, nodes: Nodes) -> Iterable[Rejection]:
        if self.cache:
            mask = nodes.pick(nodes.memo((self, pod.template), partial(self._rejected, pod)))
        else:
            mask = self._rejected(pod, nodes)
        return [Rejection(mask, self.reason, self.evictable, code=self.code)]

    def _rejected(self, pod: Pod, nodes: Nodes) -> Mask:
        answers = self._answers(pod, nodes)
        flags = self._numbers("Filter", answers, nodes, "True or False")
        rejected: Mask = flags == 0
        if len(wrong := np.flatnonzero(~rejected & (flags != 1))):
            row = int(wrong[0])
            raise self._wrong_answer("Filter", answers[row], nodes[row], "True or False")
        return rejected


class _FunctionScore(FunctionPlugin):
    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        if self.cache:
            return nodes.pick(
                nodes.memo((self, pod.template), lambda everyone: self._rate(pod, list(everyone)))
            )
        if nodes.feasible_count == len(nodes):
            return self._rate(pod, list(nodes))
        feasible = nodes.feasible
        scores = np.zeros(len(nodes))
        scores[feasible] = self._rate(pod, list(compress(nodes, feasible.tobytes())))
        return scores

    def _rate(self, pod: Pod, nodes: list[Node]) -> Numbers:
        return self._numbers("Score", self._answers(pod, nodes), nodes, "a number")


@overload
def filter(function: Predicate, /) -> Predicate: ...
@overload
def filter(
    *,
    reason: str = ...,
    evictable: bool = ...,
    cache: bool = ...,
    refresh: Refresh | None = ...,
    refresh_seconds: float = ...,
    stale_seconds: float | None = ...,
) -> Callable[[Predicate], Predicate]: ...
def filter(
    function: Any = None, /, *, reason: str = "", evictable: bool = False, **options: Any
) -> Any:
    """Make a plugin of `function(pod, node)`, which returns whether the pod may use the node.

    `reason` follows a count of nodes in the pod's message. `evictable` says that evicting pods from
    a node can change the answer. `cache` declares that the answer depends only on what sibling pods
    share and on the node's labels, taints and allocatable. `refresh` fetches outside data in the
    background, which the function gets as a third argument.
    """

    def decorate(function: Any) -> Any:
        if evictable and options.get("cache"):
            raise ValueError("a cached filter cannot read a node's pods, so it is not evictable")
        name = getattr(function, "__name__", "")
        own = {
            "reason": reason or unsatisfied(name),
            "code": "" if reason else Code.PLUGIN,
            "evictable": bool(evictable),
        }
        return _attach(function, _FunctionFilter, own, **options)

    return decorate if function is None else decorate(function)


@overload
def score(function: Rating, /) -> Rating: ...
@overload
def score(
    *,
    weight: int = ...,
    cache: bool = ...,
    refresh: Refresh | None = ...,
    refresh_seconds: float = ...,
    stale_seconds: float | None = ...,
) -> Callable[[Rating], Rating]: ...
def score(function: Any = None, /, *, weight: int = 1, **options: Any) -> Any:
    """Make a plugin of `function(pod, node)`, which returns any finite number. Higher is better.

    The worst feasible node gets 0 and the best 100, times `weight`. The rest is as for `filter`.
    """

    def decorate(function: Any) -> Any:
        return _attach(function, _FunctionScore, {"weight": weight}, **options)

    return decorate if function is None else decorate(function)


def _attach(
    function: Any,
    base: type[FunctionPlugin],
    own: dict[str, Any],
    *,
    cache: bool = False,
    refresh: Refresh | None = None,
    refresh_seconds: float = Plugin.refresh_seconds,
    stale_seconds: float | None = None,
) -> Any:
    """The function itself is returned, so that its author can still call it."""
    if not inspect.isfunction(inspect.unwrap(function)):
        raise TypeError("expected a function; give options by name, as in reason= or weight=")
    if inspect.iscoroutinefunction(function):
        raise TypeError("a plugin cannot be async; fetch outside data with refresh=")
    if cache and refresh:
        raise ValueError("a function of refreshed data cannot be cached")
    wanted = ("pod", "node", "data") if refresh else ("pod", "node")
    try:
        signature = inspect.signature(function)
        keywords = [p.name for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY]
        signature.bind(*wanted, **dict.fromkeys(keywords))
    except TypeError:
        cause = f"{function.__name__} must take ({', '.join(wanted)}), and any args after a *"
        raise TypeError(cause) from None
    members = {
        **own,
        "__module__": function.__module__,
        "function": staticmethod(function),
        "cache": cache,
        "repeatable": cache,
        "refresh_seconds": refresh_seconds,
        "stale_seconds": stale_seconds,
    }
    if refresh:
        members["refresh"] = staticmethod(refresh)
    setattr(function, _ATTRIBUTE, type(function.__name__, (base,), members))
    return function


def plugin_class(value: object) -> type[Plugin] | None:
    """The plugin that a class or a decorated function stands for."""
    value = inspect.getattr_static(value, _ATTRIBUTE, value)
    return value if isinstance(value, type) and issubclass(value, Plugin) else None
