"""Notes when each pod is bound, as a watch sees it."""

import threading
import time
from urllib.parse import urlencode

import msgspec
import urllib3

from benchmarks.shapes import TIMED

# Whole objects would come from the API server's cache of encodings, and so be free beside a
# contender that watches JSON and dear beside one that watches protobuf.
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""


class _Object(msgspec.Struct):
    metadata: _Metadata


class _Event(msgspec.Struct):
    type: str
    object: _Object


_decode = msgspec.json.Decoder(_Event).decode_lines


class Stopwatch:
    """It starts at the scheduler's first write to a timed pod or to its claim."""

    def __init__(self, api, pods):
        self.started = threading.Event()
        self.finished = threading.Event()
        self.start = None
        self.bound_at = {}
        self._api, self._pods = api, pods
        # A bound pod leaves this selection, which the watch reports as a deletion.
        self._follow("pods", fieldSelector="spec.nodeName=")
        self._follow("persistentvolumeclaims")

    def _follow(self, kind, **selectors):
        path = self._api.path(kind)
        version = self._api.request("GET", f"{path}?limit=1")["metadata"]["resourceVersion"]
        query = {**selectors, "watch": "true", "resourceVersion": version}
        threading.Thread(target=self._watch, args=(kind, path, query), daemon=True).start()

    def _watch(self, kind, path, query):
        try:
            while True:
                rest = b""
                for chunk in self._api.stream(f"{path}?{urlencode(query)}", _METADATA_ONLY):
                    lines, _, rest = (rest + chunk).rpartition(b"\n")
                    for event in _decode(lines):
                        self._note(event)
                        query["resourceVersion"] = event.object.metadata.resource_version
                    if self.finished.is_set() or (kind != "pods" and self.started.is_set()):
                        return
        except urllib3.exceptions.HTTPError:
            return  # The run is over, and its API server gone.

    def _note(self, event):
        now, name = time.monotonic(), event.object.metadata.name
        if event.type == "ADDED" or not name.startswith(TIMED):
            return
        if self.start is None:
            self.start = now
            self.started.set()
        if event.type == "DELETED":
            self.bound_at[name] = now
            if len(self.bound_at) == self._pods:
                self.finished.set()
