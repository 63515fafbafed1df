"""Users' text, names and counts in messages."""

import difflib
from collections.abc import Iterable, Sequence

# The comparison is quadratic in the length, and no name in Kubernetes is longer.
_LONGEST_NAME = 253


def printable(text: str) -> str:
    """Escape control characters, so that `text` is one line and cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def fitted(text: str, most_bytes: int = 500) -> str:
    """`text` as valid UTF-8 of at most this size. Python's own strings may hold lone surrogates."""
    data = text[: most_bytes + 1].encode(errors="backslashreplace")
    if len(data) <= most_bytes:
        return data.decode()
    return data[: most_bytes - 4].decode(errors="ignore") + " ..."


def closest(typed: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `typed` is most likely a slip for, whatever its case and padding."""
    names = {name.lower(): name for name in known}
    close = difflib.get_close_matches(typed[:_LONGEST_NAME].strip().lower(), names, 1, cutoff)
    return names[close[0]] if close else None


def did_you_mean(typed: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of an error message, or nothing."""
    meant = closest(typed, known, cutoff)
    return f"; did you mean {meant}?" if meant else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 4) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"
