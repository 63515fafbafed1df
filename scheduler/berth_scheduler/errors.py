"""The errors that users see."""

from collections.abc import Sequence

FieldPath = Sequence[str | int]


class BerthError(Exception):
    """Something the user can mend. Its message is one line that names the cause."""


class FieldError(BerthError):
    """A fault in one field of an object. `path` lets the caller find the field's line."""

    def __init__(self, path: FieldPath, cause: str) -> None:
        dotted = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        super().__init__(f"{dotted.removeprefix('.')}: {cause}" if path else cause)
        self.path = path
