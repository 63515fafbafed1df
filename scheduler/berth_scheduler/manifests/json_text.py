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
        for raw, start, end in self._spans(self._objects, 0):
            if self._unique_keys:
                self._refuse_repeated_keys(start, end)
            if not (items := _items(raw)):
                yield self._document(start, end)
                continue
            first = next(at for path, at in self._fields(start, end) if path == ["items", 0])
            # The fields above `items`, closed so that they are an object of their own.
            parent = self._value(self._text[start:first] + "]}", start)
            for _, item_start, item_end in self._spans(items, first):
                yield self._document(item_start, item_end, parent)

    def _spans(self, values: list[Raw], end: int) -> Iterator[tuple[Raw, int, int]]:
        """Where each value starts and ends, given that they follow each other from `end` on."""
        for raw in values:
            found, written = _NEXT_VALUE.search(self._text, end), str(raw, "utf-8")
            assert found
            start = found.start()
            if not self._text.startswith(written, start):
                # `items` is given twice, and msgspec kept the last, as kubectl does.
                start = self._text.index(written, start)
            end = start + len(written)
            yield raw, start, end

    def _document(self, start: int, end: int, parent: Object | None = None) -> Document:
        value = self._value(self._text[start:end], start)
        return Document(value, partial(self._locate, start, end), parent)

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
