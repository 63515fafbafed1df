"""JSON as kubectl reads it: one object after another, with the line of each field."""

import json
import re
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

from berth_scheduler.errors import FieldPath
from berth_scheduler.manifests.manifest import MAX_DEPTH, Document, Object, ParseError, number

_SPACE = re.compile(r"[ \t\r\n]*")
_decode = json.JSONDecoder(parse_float=number).raw_decode


def documents(text: str) -> Iterator[Document]:
    """Each object of `text`. A list's `items` come one by one, and then the emptied list."""
    cursor = _Cursor(text)
    try:
        while cursor.peek():
            yield from _object(cursor)
    except json.JSONDecodeError as error:
        raise ParseError(error.lineno, f"not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ParseError(cursor.line(), f"nested deeper than {MAX_DEPTH} levels") from None
    except ValueError:
        raise ParseError(cursor.line(), "a number has thousands of digits") from None


class _Cursor:
    """Steps over the outer levels. The values inside are left to the C decoder."""

    def __init__(self, text: str, at: int = 0, line: int = 1) -> None:
        self.text, self.at = text, at
        self._counted, self._line = at, line

    def peek(self) -> str:
        space = _SPACE.match(self.text, self.at)
        self.at = space.end() if space else self.at
        return self.text[self.at : self.at + 1]

    def line(self) -> int:
        self.peek()
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def value(self) -> Any:
        self.peek()
        value, end = _decode(self.text, self.at)
        if self.text.count("{", self.at, end) + self.text.count("[", self.at, end) > MAX_DEPTH:
            _check_depth(value)
        self.at = end
        return value

    def members(self) -> Generator[str | int, None, None]:
        """Stop before each value of a list or object; the caller steps over it."""
        close = "]" if self.peek() == "[" else "}"
        self._expect("[" if close == "]" else "{")
        index = 0
        while self.peek() != close:
            if index:
                self._expect(",")
            if close == "]":
                yield index
            else:
                key = str(self.value())
                self._expect(":")
                yield key
            index += 1
        self.at += 1

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise json.JSONDecodeError(f"Expecting '{mark}'", self.text, self.at)
        self.at += 1


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
        if not level:
            return
    raise RecursionError


def _object(cursor: _Cursor) -> Iterator[Document]:
    line, locate = _locator(cursor)
    top: Object = {}
    for key in cursor.members():
        if key == "items" and cursor.peek() == "[":
            top["items"] = []
            for _ in cursor.members():
                item_line, locate_in_item = _locator(cursor)
                yield Document(cursor.value(), item_line, locate_in_item, top)
        else:
            top[str(key)] = cursor.value()
    yield Document(top, line, locate)


def _locator(cursor: _Cursor) -> tuple[int, partial[int]]:
    line = cursor.line()
    return line, partial(_locate, cursor.text, cursor.at, line)


def _locate(text: str, at: int, line: int, path: FieldPath) -> int:
    cursor = _Cursor(text, at, line)
    for step in path:
        if cursor.peek() not in "[{":
            break
        for key in cursor.members():
            if key == step:
                line = cursor.line()
                break
            cursor.value()
        else:
            break
    return line
