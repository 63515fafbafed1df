"""Keeps users' text from being read as anything but text."""


def printable(text: str) -> str:
    """Escape control characters, so that `text` is one line and cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
