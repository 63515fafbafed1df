"""JSON as kubectl reads it: one object after another, with the line of each field.

msgspec decodes the values. It keeps no positions, so the line of a field is found by scanning the
text of one object, and only when a message asks for it.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from berth_scheduler.errors import FieldPath
from berth_scheduler.manifests.manifest import (
    MAX_DEPTH,
    TOO_DEEP,
    Document,
    Object,
    ParseError,
    RepeatedKey,
    number,
)

_STRING = r'"(?:[^"\\]++|\\.)*+"'
# In valid JSON: a key if there is one, and then a scalar or a bracket.
_TOKEN = re.compile(rf"(?:({_STRING})\s*:\s*)?({_STRING}|[\[\]{{}}]|[^\s,\]}}]+)")
_NEXT_VALUE = re.compile(r"[^\s,]")
_MALFORMED = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")


class _WithItems(msgspec.Struct):
    items: list[Raw] = msgspec.field(default_factory=list)


_split = msgspec.json.Decoder(Raw).decode_lines
_decode = msgspec.json.Decoder(float_hook=number).decode


class JsonReader:
    def __init__(self, text: str, *, unique_keys: bool = False) -> None:
        """Raises `ParseError` if the syntax is wrong anywhere in `text`."""
        self._text = text
        self._unique_keys = unique_keys
        self._last_offset, self._last_line = 0, 1
        try:
            self._objects = _split(text)
        except RecursionError:
            raise self._too_deep(0) from None
        except msgspec.DecodeError as error:
            fault = _MALFORMED.fullmatch(str(error))
            before = text.encode()[: int(fault[2])] if fault else text.rstrip().encode()
            cause = fault[1] if fault else "the text ends too early"
            raise ParseError(before.count(b"\n") + 1, f"not valid JSON: {cause}") from None

    def documents(self) -> Iterator[Document]:
        """Each object, or its `items` one at a time: a large dump is never decoded as a whole."""
        end = 0
        for raw in self._objects:
            start = self._next_value(end)
            # `raw` counts bytes. Counting its characters takes a copy, which may be gigabytes.
            end = start + len(raw if self._text.isascii() else str(raw, "utf-8"))
            if self._unique_keys:
                self._refuse_repeated_keys(start, end)
            if items := _items(raw):
                yield from self._item_documents(items, start, end)
            else:
                yield self._document(self._text[start:end], start)

    def _item_documents(self, items: list[Raw], start: int, end: int) -> Iterator[Document]:
        at = next(at for path, at in self._fields(start, end) if path == ["items", 0])
        # The fields above `items`, closed so that they are an object of their own.
        parent = self._value(self._text[start:at] + "]}", start)
        for item in items:
            text, at = str(item, "utf-8"), self._next_value(at)
            if not self._text.startswith(text, at):
                # `items` is given twice, and msgspec kept the last, as kubectl does.
                at = self._text.index(text, at)
            yield self._document(text, at, parent)
            at += len(text)

    def _next_value(self, at: int) -> int:
        found = _NEXT_VALUE.search(self._text, at)
        assert found
        return found.start()

    def _document(self, text: str, start: int, parent: Object | None = None) -> Document:
        locate = partial(self._locate, start, start + len(text))
        return Document(self._value(text, start), locate, parent)

    def _value(self, text: str, start: int) -> Any:
        try:
            value = _decode(text)
        except msgspec.ValidationError:
            raise ParseError(self._line(start), "a number has thousands of digits") from None
        except RecursionError:
            raise self._too_deep(start) from None
        if text.count("{") + text.count("[") > MAX_DEPTH and _is_too_deep(value):
            raise self._too_deep(start)
        return value

    def _fields(self, start: int, end: int) -> Iterator[tuple[list[Any], int]]:
        """The path and the offset of each value. The path is one list, changed in place."""
        path: list[Any] = []
        for token in _TOKEN.finditer(self._text, start, end):
            key, value = token.groups()
            if value in "]}":
                path.pop()
                continue
            if key:
                path[-1] = _decode(key)
            elif path:
                path[-1] += 1
            yield path, token.start()
            if value in "[{":
                path.append(-1)

    def _locate(self, start: int, end: int, wanted: FieldPath) -> int:
        steps, nearest, depth = list(wanted), start, 0
        for path, at in self._fields(start, end):
            if len(path) > depth and path == steps[: len(path)]:
                nearest, depth = at, len(path)
            if depth == len(steps):
                break
        return self._line(nearest)

    def _line(self, at: int) -> int:
        """Counts from the last answer, or many findings in one file would take quadratic time."""
        last, count = self._last_offset, self._text.count
        self._last_line += count("\n", last, at) - count("\n", at, last)
        self._last_offset = at
        return self._last_line

    def _too_deep(self, start: int) -> ParseError:
        fields = self._fields(start, len(self._text))
        at = next((at for path, at in fields if len(path) > MAX_DEPTH), start)
        return ParseError(self._line(at), TOO_DEEP)

    def _refuse_repeated_keys(self, start: int, end: int) -> None:
        seen = set()
        for path, at in self._fields(start, end):
            if tuple(path) in seen:
                raise RepeatedKey(self._line(at), path[-1])
            seen.add(tuple(path))


def _items(raw: Raw) -> list[Raw]:
    try:
        return msgspec.json.decode(raw, type=_WithItems).items
    except msgspec.ValidationError:
        return []  # It is no object, or its `items` are no list.


def _is_too_deep(value: Any) -> bool:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
        if not level:
            return False
    return True
