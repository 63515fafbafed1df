"""Starts the event loop of a process."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, on uvloop."""
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.get_loop().set_exception_handler(_log_error)
        return runner.run(main)


def _log_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # uvloop logs a traceback when TLS meets a socket that has just closed, and only the text tells
    # that error from others. The request on that socket fails in the ordinary way, and is retried.
    if "the handler is closed" not in str(context.get("exception")):
        loop.default_exception_handler(context)
