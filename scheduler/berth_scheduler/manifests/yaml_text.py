"""YAML as kubectl reads it.

Values are built straight from libyaml's events, because PyYAML's loaders keep no lines, have no
limits, and read dates, `1:30`, `1e3` and `y` differently from kubectl. It is also faster than
`CSafeLoader`: 0.28 s of CPU against 0.53 s for 5,000 Deployments in a file of 2.8 MB.
"""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import yaml
from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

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

# Nested aliases can expand a small file to gigabytes. Together they may expand to ALIAS_ALLOWANCE
# characters, plus ALIAS_RATIO for each character read so far.
ALIAS_ALLOWANCE = 500_000
ALIAS_RATIO = 10

NO_BREAK_SPACE = "a no-break space stands where YAML needs a plain one"

_WORDS: dict[str, bool | None] = {
    spelling: meaning
    for meaning, words in ((True, "y yes on true"), (False, "n no off false"), (None, "null ~ "))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
# A scalar that starts with any other character is text, and needs no further look.
_MAY_BE_TYPED = frozenset("0123456789+-.") | {word[:1] for word in _WORDS}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64})")
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")

# For each list or mapping, by its id: the line of each index or key.
_Lines = dict[int, dict[Any, int]]


def documents(text: str, *, unique_keys: bool = False) -> Iterator[Document]:
    """Each document of `text`. A list's `items` come one by one, and then the emptied list."""
    try:
        yield from _Builder(text, unique_keys).documents()
    except yaml.MarkedYAMLError as error:
        raise _diagnose(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise ParseError(line, "not text: it holds a control character") from None


@lru_cache(maxsize=4096)
def _plain(text: str) -> Any:
    """The value of a scalar with no quotes."""
    if text in _WORDS:
        return _WORDS[text]
    digits = text.replace("_", "")
    if _DECIMAL.fullmatch(digits):
        return int(digits)
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if digits.lstrip("+-").isdigit() else 0)
    if len(digits) < 100 and _FLOAT.fullmatch(digits):
        return number(digits)
    return text


def _scalar(event: Any) -> Any:
    if event.tag in ("tag:yaml.org,2002:str", "!") or (event.style and event.tag is None):
        return event.value
    return _plain(event.value) if event.value[:1] in _MAY_BE_TYPED else event.value


def _locate(value: Any, line: int, lines: _Lines, path: FieldPath) -> int:
    for step in path:
        known = lines.get(id(value), {})
        if step not in known:
            break
        line, value = known[step], value[step]
    return line


class _Builder:
    def __init__(self, text: str, unique_keys: bool) -> None:
        self._unique_keys = unique_keys
        self._next: Any = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, Any] = {}
        self._lines: _Lines = {}
        # Values that a later key or a merge replaced. If one were freed, a new value could get
        # its id, and with that its entry in `_lines`.
        self._dropped: list[Any] = []
        # With `unique_keys`: the keys that a merge brought in, which may be written once more.
        self._merged: set[tuple[int, str]] = set()
        self._aliased_size = 0

    def documents(self) -> Iterator[Document]:
        while (event := self._next()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                self._anchors, self._lines, self._dropped, self._merged = {}, {}, [], set()
                yield from self._document(self._next())

    def _document(self, start: Any) -> Iterator[Document]:
        if type(start) is not MappingStartEvent:
            yield self._located(self._value(start, 0), start)
            return
        top: Object = {}
        lines = self._lines[id(top)] = {}
        while type(event := self._next()) is not MappingEndEvent:
            key, first = self._key(event), self._next()
            if key in ("apiVersion", "kind") and key in lines and "metadata" in lines:
                # kubectl would silently keep only the last of the two objects.
                cause = f"a second `{key}`: put a line with --- between two objects"
                raise ParseError(event.start_mark.line + 1, cause)
            if key in top:
                self._replace(top, key, event)
            lines[key] = event.start_mark.line + 1
            if key == "items" and type(first) is SequenceStartEvent:
                top[key] = []
                yield from self._items(top)
            elif key == "<<":
                self._merge(top, first, 1)
            else:
                top[key] = self._value(first, 1)
        lines.pop("<<", None)
        yield self._located(top, start)

    def _items(self, parent: Object) -> Iterator[Document]:
        """One at a time, so that the dump of a large cluster is never in memory as a whole."""
        outer = self._lines
        while type(event := self._next()) is not SequenceEndEvent:
            self._lines = {}
            yield self._located(self._value(event, 2), event, parent)
        self._lines = outer

    def _located(self, value: Any, start: Any, parent: Object | None = None) -> Document:
        line = start.start_mark.line + 1
        return Document(value, partial(_locate, value, line, self._lines), parent)

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is AliasEvent:
            if event.anchor not in self._anchors:
                cause = f"the alias *{event.anchor} has no anchor above it"
                raise ParseError(event.start_mark.line + 1, cause)
            return self._expand_alias(self._anchors[event.anchor], depth, event.start_mark)
        if depth > MAX_DEPTH:
            raise ParseError(event.start_mark.line + 1, TOO_DEEP)
        if kind is MappingStartEvent:
            value: Any = self._mapping(depth + 1)
        elif kind is SequenceStartEvent:
            value = self._sequence(depth + 1)
        else:
            value = _scalar(event)
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> Object:
        mapping: Object = {}
        lines = self._lines[id(mapping)] = {}
        take = self._next
        while (kind := type(event := take())) is not MappingEndEvent:
            if kind is ScalarEvent and event.anchor is None:
                key = event.value
                if key[:1] in _MAY_BE_TYPED and type(_plain(key)) is not str:
                    key = self._key(event)
            else:
                key = self._key(event)
            if key == "<<" and not getattr(event, "style", None):
                self._merge(mapping, take(), depth)
                continue
            if key in mapping:
                self._replace(mapping, key, event)
            lines[key] = event.start_mark.line + 1
            event = take()
            if type(event) is ScalarEvent and event.anchor is None:
                mapping[key] = _scalar(event)
            else:
                mapping[key] = self._value(event, depth)
        return mapping

    def _sequence(self, depth: int) -> list[Any]:
        sequence: list[Any] = []
        lines = self._lines[id(sequence)] = {}
        while type(event := self._next()) is not SequenceEndEvent:
            lines[len(sequence)] = event.start_mark.line + 1
            sequence.append(self._value(event, depth))
        return sequence

    def _key(self, event: Any) -> str:
        if type(event) not in (ScalarEvent, AliasEvent):
            cause = "a key must be text; if this is a {{ template }}, render it first"
            raise ParseError(event.start_mark.line + 1, cause)
        key = self._value(event, 0)
        return key if isinstance(key, str) else str(key).lower()

    def _replace(self, mapping: Object, key: str, event: Any) -> None:
        """Called before a key that `mapping` already has gets a new value."""
        if self._unique_keys and (id(mapping), key) not in self._merged:
            raise RepeatedKey(event.start_mark.line + 1, key)
        self._merged.discard((id(mapping), key))
        self._dropped.append(mapping[key])

    def _merge(self, mapping: Object, event: Any, depth: int) -> None:
        """In kubectl, `<<` also overrides the keys that stand above it."""
        value = self._value(event, depth)
        self._dropped.append(value)
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise ParseError(event.start_mark.line + 1, "`<<` can merge only mappings")
            if self._unique_keys:
                self._merged.update((id(mapping), key) for key in source if key not in mapping)
            self._dropped += [mapping[key] for key in source if key in mapping]
            mapping.update(source)
            self._lines[id(mapping)].update(dict.fromkeys(source, event.start_mark.line + 1))

    def _expand_alias(self, value: Any, depth: int, at: Any) -> Any:
        """A deep copy of an anchor's value, so that editing one use leaves the others alone."""
        self._aliased_size += 1 + len(value) if isinstance(value, str) else 4
        if self._aliased_size > ALIAS_ALLOWANCE + ALIAS_RATIO * at.index or depth > MAX_DEPTH:
            raise ParseError(at.line + 1, "aliases expand far past the size of the file")
        if isinstance(value, list):
            return [self._expand_alias(item, depth + 1, at) for item in value]
        if isinstance(value, dict):
            return {
                self._expand_alias(k, 0, at): self._expand_alias(v, depth + 1, at)
                for k, v in value.items()
            }
        return value


def _diagnose(error: yaml.MarkedYAMLError, text: str) -> ParseError:
    """libyaml's messages are about its grammar, so name the common mistakes in their place."""
    row = error.problem_mark.line if error.problem_mark else 0
    began = error.context_mark.line if error.context_mark else row
    lines = [*text.split("\n", row + 1)[: row + 1], ""]
    line = lines[min(row, len(lines) - 1)]
    indent = line[: len(line) - len(line.lstrip().lstrip("-").lstrip())]
    if "nesting depth" in str(error.problem):
        return ParseError(row + 1, TOO_DEEP)
    if "\t" in indent:
        return ParseError(row + 1, "indented with a tab; YAML allows only spaces")
    if line.startswith("```"):
        return ParseError(row + 1, "a Markdown code fence; delete the lines with ```")
    if "{{" in line:
        return ParseError(row + 1, "this looks like a {{ template }}; render it first")
    if "\xa0" in "".join(lines[max(began - 1, 0) :]):
        return ParseError(row + 1, f"on this line or just above, {NO_BREAK_SPACE}")
    context = f" ({error.context} from line {began + 1})" if began != row else ""
    return ParseError(row + 1, f"not valid YAML: {error.problem}{context}")
