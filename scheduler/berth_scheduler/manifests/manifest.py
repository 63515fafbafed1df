"""An API object and where it was written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from berth_scheduler.errors import BerthError, FieldError, FieldPath

Object = dict[str, Any]

# The deepest custom resource definitions in use nest about 60 levels.
MAX_DEPTH = 200

TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels"


def number(text: str) -> int | float:
    """A whole number becomes an `int`, because kubectl accepts `replicas: 2.0` and sends 2."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


class ParseError(Exception):
    """Text that is not YAML or JSON, or is past a limit."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class RepeatedKey(ParseError):
    def __init__(self, line: int, key: str) -> None:
        super().__init__(line, f"{key}: given twice")


@dataclass(frozen=True, slots=True)
class Document:
    """A top-level value of a file, or one of the `items` of a list."""

    value: Any
    locate: Callable[[FieldPath], int]
    """The line of a field, or of its nearest parent if it is absent."""
    parent: Object | None = None
    """For an item: the fields of the list that are written above its `items`."""


@dataclass(frozen=True, slots=True)
class Manifest:
    """An API object from a file.

    `object` is as written, so any field may be null or of the wrong type. Only `apiVersion` and
    `kind` are sure to be text, and `metadata` to be a mapping.
    """

    object: Object
    file: str
    locate: Callable[[FieldPath], int]

    @property
    def line(self) -> int:
        return self.locate(())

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
