"""Describes an exception from a user's code in one line."""

import sysconfig
import traceback
from pathlib import Path

import berth_scheduler
from berth_scheduler.text import fitted

_NOT_THE_USERS = (str(Path(berth_scheduler.__file__).parent), sysconfig.get_path("stdlib"), "<")


def describe(error: BaseException) -> str:
    """Such as `KeyError: 'zone' (plugins.py:12)`."""
    if isinstance(error, SyntaxError) and error.lineno:
        return f"SyntaxError: {error.msg} ({Path(error.filename or '').name}:{error.lineno})"
    try:
        text = fitted(" ".join(str(error).split()))
    except Exception:
        text = ""
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    theirs = [(file, line) for file, line in frames if not file.startswith(_NOT_THE_USERS)]
    # The deepest line of the file that Berth called, rather than one inside a library.
    lines = [f" ({Path(file).name}:{line})" for file, line in theirs if file == theirs[0][0]]
    return f"{type(error).__name__}{': ' if text else ''}{text}{lines[-1] if lines else ''}"
