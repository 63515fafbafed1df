"""Reads manifests from files, folders and standard input."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from berth_scheduler.errors import BerthError, FieldError
from berth_scheduler.manifests import json_text, yaml_text
from berth_scheduler.manifests.kind_check import check_kind
from berth_scheduler.manifests.manifest import Document, Manifest, Object, ParseError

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
) -> Iterator[Manifest]:
    """Every API object under `paths`, in order.

    A file that cannot be read goes to `on_error` with its line and cause; if that returns, the next
    file is read. A file found in a folder may hold other things (Helm values, CI settings), which
    are passed over. A file that was asked for by name must hold only API objects, unless
    `skip_others` is set.
    """
    for path in map(Path, paths):
        is_folder = str(path) != STDIN and path.is_dir()
        files = _files_under(path) if is_folder else [path]
        if not files:
            on_error(BerthError(f"{path}: no .yaml, .yml or .json file in this folder"))
        for file in files:
            try:
                yield from _read_file(file, strict=not (is_folder or skip_others))
            except BerthError as error:
                on_error(error)


def _files_under(folder: Path) -> list[Path]:
    """The YAML and JSON files at any depth, hidden ones apart."""
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and file.is_file()
    )


def _read_file(path: Path, *, strict: bool) -> Iterator[Manifest]:
    name = "<stdin>" if str(path) == STDIN else str(path)
    try:
        text = _text(path, name)
    except OSError as error:
        raise BerthError(f"{name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BerthError(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None
    yield from parse(text, name, strict=strict)


def parse(text: str, name: str, *, strict: bool = True) -> Iterator[Manifest]:
    """The API objects in `text`, which came from the file `name`."""
    try:
        for document in _documents(text):
            yield from _manifests(document, name, strict)
    except ParseError as error:
        raise BerthError(f"{name}:{error.line}: {error}") from None


def _text(path: Path, name: str) -> str:
    too_large = BerthError(f"{name}: larger than the limit of {MAX_BYTES >> 30} GiB")
    if str(path) != STDIN and path.stat().st_size > MAX_BYTES:
        raise too_large
    data = bytearray()
    with sys.stdin.buffer if str(path) == STDIN else path.open("rb") as stream:
        while chunk := stream.read(1 << 16):
            data += chunk
            if len(data) > MAX_BYTES:
                raise too_large
    # kubectl honours a byte order mark, and PowerShell's `>` writes UTF-16.
    return data.decode(json.detect_encoding(bytes(data[:4])))


def _documents(text: str) -> Iterator[Document]:
    if not _OPENS_AS_JSON.match(text):
        yield from yaml_text.documents(text)
        return
    done = 0
    try:
        for document in json_text.documents(text):
            yield document
            done += 1
    except ParseError as as_json:
        # Like kubectl, go on as YAML: it allows comments, trailing commas and ---.
        try:
            yield from islice(yaml_text.documents(text), done, None)
        except ParseError:
            raise as_json from None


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
        if strict or (isinstance(value, dict) and {"metadata", "spec"} <= value.keys()):
            raise ParseError(document.line, f"not a Kubernetes object: {fault}")
        return
    value["metadata"] = value.get("metadata") or {}
    manifest = Manifest(value, file, document.line, document.locate)
    try:
        check_kind(value["kind"], value["apiVersion"])
    except FieldError as error:
        raise manifest.error(error) from None
    yield manifest


def _is_list(value: Object) -> bool:
    return "items" in value and isinstance(value["items"], list | None)


def _item(parent: Document, index: int, item: Any) -> Document:
    at = ("items", index)
    return Document(item, parent.locate(at), lambda path: parent.locate((*at, *path)), parent.value)


def _fault(value: Any) -> str | None:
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
