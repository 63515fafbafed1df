"""Keeps the garbage collector from walking a cluster's objects again and again.

Reading a cluster makes many objects that live long, and almost no cycles. So the collector is held
back during the read, and afterwards the objects are frozen: later collections skip them. A frozen
cycle is never freed, so a read that fails, and may be tried again, freezes nothing.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# More objects than 150,000 pods leave alive. Walking them even once would add 4% to the read's CPU.
_LOADING_THRESHOLD = 2_000_000

# Loads in different tasks may overlap. The last one to end restores the thresholds.
_loads = 0
_usual_thresholds = gc.get_threshold()


def collect_less_often() -> None:
    """For the scheduler, where reference counts free nearly everything.

    At Python's default threshold of 700, collections take a tenth of its CPU.
    """
    gc.set_threshold(50_000)


@contextmanager
def loading() -> Iterator[None]:
    """Wrap a read from the API server. The block may await: collections are rare, but go on.

    Much garbage can build up between two of them, so do not wait in it without end.
    """
    global _loads, _usual_thresholds
    if not _loads:
        _usual_thresholds = gc.get_threshold()
        gc.set_threshold(_LOADING_THRESHOLD)
    _loads += 1
    try:
        yield
        gc.freeze()
    finally:
        _loads -= 1
        if not _loads:
            gc.set_threshold(*_usual_thresholds)


@contextmanager
def parsing() -> Iterator[None]:
    """Wrap the reading of files, whose dicts are too many to walk even once.

    The collector is off, so the block must not await: other tasks' garbage would pile up.
    """
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()
