"""An API object and where it was written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from berth_scheduler.errors import BerthError, FieldError, FieldPath

Object = dict[str, Any]

# The deepest custom resource definitions in use nest about 60 levels.
MAX_DEPTH = 200


def number(text: str) -> int | float:
    """kubectl re-encodes what it reads, so that 2.0 and 2 are one number."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


class ParseError(Exception):
    """Text that is not YAML or JSON, or is past a limit."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True, slots=True)
class Document:
    """A top-level value of a file, or one of the `items` of a list."""

    value: Any
    line: int
    locate: Callable[[FieldPath], int]
    parent: Object | None = None  # The fields of the list that stand above its `items`.


@dataclass(frozen=True, slots=True)
class Manifest:
    """`object` is as written: a field may be null or of the wrong type, `metadata` excepted."""

    object: Object
    file: str
    line: int
    locate: Callable[[FieldPath], int]

    @property
    def kind(self) -> str:
        return str(self.object["kind"])

    @property
    def name(self) -> str:
        metadata = self.object["metadata"]
        return str(metadata.get("name") or metadata.get("generateName") or "")

    @property
    def namespace(self) -> str:
        """Empty if the file names none."""
        return str(self.object["metadata"].get("namespace") or "")

    def line_of(self, *path: str | int) -> int:
        """The line of a field, or of its nearest parent if it is absent."""
        return self.locate(path)

    def error(self, cause: Exception | str) -> BerthError:
        """The error to raise about this object. A `FieldError` gives the line of its field."""
        line = self.locate(cause.path) if isinstance(cause, FieldError) else self.line
        title = f"{self.kind} {self.name}".strip()
        return BerthError(f"{self.file}:{line}: {title}: {cause}")
