"""Reads manifests from files, folders and standard input."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from berth_scheduler.errors import BerthError, FieldError
from berth_scheduler.manifests import yaml_text
from berth_scheduler.manifests.json_text import JsonReader
from berth_scheduler.manifests.kind_check import check_kind
from berth_scheduler.manifests.manifest import Document, Manifest, Object, ParseError, RepeatedKey

# `kubectl get nodes,pods -A -o json` is about 2.5 GiB for the largest supported cluster.
MAX_BYTES = 4 << 30
SUFFIXES = (".yaml", ".yml", ".json")
STDIN = "-"

_OPENS_AS_JSON = re.compile(r'\s*\{\s*"')


def _raise(error: BerthError) -> None:
    raise error


def read(
    paths: Iterable[str | Path],
    on_error: Callable[[BerthError], object] = _raise,
    *,
    skip_others: bool = False,
    unique_keys: bool = False,
) -> Iterator[Manifest]:
    """Every API object under `paths`, in order.

    A file that cannot be read goes to `on_error` with its line and cause; if that returns, the next
    file is read. A file found in a folder may hold other things (Helm values, CI settings), which
    are passed over. A file that was asked for by name must hold only API objects, unless
    `skip_others` is set, which also passes over every file that has no `apiVersion`.

    If a mapping repeats a key, the last value counts, as in kubectl. `unique_keys` makes that an
    error.
    """
    for path in map(Path, paths):
        is_folder = str(path) != STDIN and path.is_dir()
        files = _files_under(path) if is_folder else [path]
        if not files:
            on_error(BerthError(f"{path}: no .yaml, .yml or .json file in this folder"))
        for file in files:
            try:
                name = "<stdin>" if str(file) == STDIN else str(file)
                strict = not (is_folder or skip_others)
                text = _text(file, name)
                # Such a file need not even be YAML, as a tsconfig.json with comments is not.
                if not (skip_others and "apiVersion" not in text):
                    yield from parse(text, name, strict=strict, unique_keys=unique_keys)
            except BerthError as error:
                on_error(error)


def read_value(path: Path) -> Any:
    """The first document of a file of settings. None if it is empty."""
    try:
        return next((each.value for each in _documents(_text(path, str(path)), False)), None)
    except ParseError as error:
        raise BerthError(f"{path}:{error.line}: {error}") from None


def _files_under(folder: Path) -> list[Path]:
    """The YAML and JSON files at any depth, hidden ones apart."""
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and file.is_file()
    )


def parse(
    text: str, name: str, *, strict: bool = True, unique_keys: bool = False
) -> Iterator[Manifest]:
    """The API objects in `text`, from the file `name`. With `strict`, it may hold nothing else."""
    try:
        for document in _documents(text, unique_keys):
            yield from _manifests(document, name, strict)
    except ParseError as error:
        raise BerthError(f"{name}:{error.line}: {error}") from None


def _text(path: Path, name: str) -> str:
    try:
        data = _bytes(path, name)
        # kubectl honours a byte order mark, and PowerShell's `>` writes UTF-16.
        return data.decode(json.detect_encoding(bytes(data[:4])))
    except OSError as error:
        raise BerthError(f"{name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BerthError(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None


def _bytes(path: Path, name: str) -> bytearray:
    """Reads in chunks, since a pipe has no size to check beforehand."""
    too_large = BerthError(f"{name}: larger than the limit of {MAX_BYTES >> 30} GiB")
    if str(path) != STDIN and path.stat().st_size > MAX_BYTES:
        raise too_large
    data = bytearray()
    with sys.stdin.buffer if str(path) == STDIN else path.open("rb") as stream:
        while chunk := stream.read(1 << 16):
            data += chunk
            if len(data) > MAX_BYTES:
                raise too_large
    return data


def _documents(text: str, unique_keys: bool) -> Iterator[Document]:
    """kubectl's rule: text that opens as JSON is read as JSON, and as YAML if that fails.

    So a JSON file may have # comments, trailing commas and --- between its objects.
    """
    as_yaml = yaml_text.documents(text, unique_keys=unique_keys)
    if not _OPENS_AS_JSON.match(text):
        yield from as_yaml
        return
    try:
        reader = JsonReader(text, unique_keys=unique_keys)
    except ParseError as json_error:
        try:
            yield from as_yaml
        except RepeatedKey:
            raise
        except ParseError:
            raise json_error from None
    else:
        yield from reader.documents()


def _manifests(document: Document, file: str, strict: bool) -> Iterator[Manifest]:
    value, parent = document.value, document.parent or {}
    if value is None or value == {}:
        return
    if isinstance(value, dict) and _is_list(value):
        for index, item in enumerate(value["items"] or ()):
            yield from _manifests(_item(document, index, item), file, strict)
        return
    if isinstance(value, dict) and str(parent.get("kind")).endswith("List"):
        # The items of a PodList, as the API server sends it, do not repeat their kind.
        value.setdefault("kind", parent["kind"].removesuffix("List"))
        value.setdefault("apiVersion", parent.get("apiVersion"))
    if fault := _fault(value):
        # A value with both `metadata` and `spec` was surely meant as an API object.
        if strict or (isinstance(value, dict) and {"metadata", "spec"} <= value.keys()):
            raise ParseError(document.locate(()), f"not a Kubernetes object: {fault}")
        return
    value["metadata"] = value.get("metadata") or {}
    manifest = Manifest(value, file, document.locate)
    try:
        check_kind(value["kind"], value["apiVersion"])
    except FieldError as error:
        raise manifest.error(error) from None
    yield manifest


def _is_list(value: Object) -> bool:
    return "items" in value and isinstance(value["items"], list | None)


def _item(parent: Document, index: int, item: Any) -> Document:
    at = ("items", index)
    return Document(item, lambda path: parent.locate((*at, *path)), parent.value)


def _fault(value: Any) -> str | None:
    """Why `value` is not an API object, or None if it is one."""
    # YAML reads a // comment, or a key before a no-break space, as a part of a key or as text.
    words = " ".join(value) if isinstance(value, dict) else value if type(value) is str else ""
    if words.startswith(("//", "/*")):
        return "neither JSON nor YAML has // or /* comments"
    if "\xa0" in words:
        return yaml_text.NO_BREAK_SPACE
    if not isinstance(value, dict):
        return "a list; put it under `items` in a List" if isinstance(value, list) else "plain text"
    for field in ("apiVersion", "kind"):
        if not (isinstance(value.get(field), str) and value[field]):
            return f"it has no `{field}`"
    if not isinstance(value.get("metadata"), dict | None):
        return "`metadata` is not a mapping"
    return None
