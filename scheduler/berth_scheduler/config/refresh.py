"""Runs plugins' `refresh` hooks off the decision path, and tells when their data is stale."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any

from berth_scheduler.errors import BerthError
from berth_scheduler.framework.contract import Plugin, Stale
from berth_scheduler.framework.faults import describe

log = logging.getLogger(__name__)

# How long start-up waits for the first results. A slower hook goes on in the background.
FIRST_WAIT_SECONDS = 10.0


class Feed:
    """The results of one plugin's `refresh`."""

    def __init__(self, plugin: Plugin) -> None:
        pause, lifetime = plugin.refresh_seconds, plugin.stale_seconds
        if not (isinstance(pause, int | float) and 0 < pause <= threading.TIMEOUT_MAX):
            raise BerthError(f"plugin {plugin.name}: refresh_seconds must be a number above 0")
        if not (lifetime is None or (isinstance(lifetime, int | float) and lifetime > pause)):
            raise BerthError(f"plugin {plugin.name}: stale_seconds must be above refresh_seconds")
        self.name = plugin.name
        self.pause = pause
        self.ages = False
        """Whether a result goes stale. False in a command that fetches the data only once."""
        self.on_change: Callable[[], object] = lambda: None
        self._plugin = plugin
        self._lifetime = 4 * pause if lifetime is None else lifetime
        self._result: tuple[Any, float] = None, -inf
        self._failure = ""
        self._running = threading.Lock()
        plugin._latest = self.latest

    def latest(self) -> Any:
        value, fetched = self._result
        if fetched == -inf or (self.ages and time.monotonic() - fetched > self._lifetime):
            cause = self._failure or "its refresh has not returned"
            raise Stale(f'plugin "{self.name}" has no fresh data: {cause}')
        return value

    def refresh(self) -> None:
        with self._running:
            try:
                self._result = self._plugin.refresh(), time.monotonic()
            except BaseException as error:
                if (failure := describe(error)) != self._failure:
                    log.warning("plugin %s could not refresh: %s", self.name, failure)
                self._failure = failure
                return
            if self._failure:
                log.info("plugin %s has fresh data again", self.name)
            self._failure = ""
        self.on_change()


def refresh_once(feeds: Sequence[Feed]) -> None:
    deadline = time.monotonic() + FIRST_WAIT_SECONDS
    threads = [_start(feed, feed.refresh) for feed in feeds]
    for feed, thread in zip(feeds, threads, strict=True):
        thread.join(max(0, deadline - time.monotonic()))
        if thread.is_alive():
            log.warning("plugin %s is still refreshing; going on without its data", feed.name)


@contextmanager
def refreshing(feeds: Sequence[Feed], on_change: Callable[[], object]) -> Iterator[None]:
    stopped = threading.Event()

    def keep_fresh(feed: Feed) -> None:
        while not stopped.wait(feed.pause):
            feed.refresh()

    for feed in feeds:
        feed.ages, feed.on_change = True, on_change
        _start(feed, keep_fresh, feed)
    try:
        yield
    finally:
        stopped.set()
        for feed in feeds:
            feed.on_change = lambda: None


def _start(feed: Feed, target: Callable[..., None], *args: object) -> threading.Thread:
    """A daemon thread, so that a hook that hangs cannot keep the process from ending."""
    thread = threading.Thread(target=target, args=args, name=f"refresh {feed.name}", daemon=True)
    thread.start()
    return thread
