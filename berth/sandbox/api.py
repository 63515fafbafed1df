"""A small blocking client over plain dicts, for setting a sandbox up and looking into it."""

import builtins
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec
import urllib3

from berth_scheduler.errors import BerthError

Object = dict[str, Any]

_PARALLEL = 16
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


class ApiError(BerthError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Resource(NamedTuple):
    root: str
    plural: str
    namespaced: bool


class Api:
    """`kind` is a kind ("Pod") or a plural ("pods"). Cluster-wide kinds ignore `namespace`."""

    def __init__(self, url: str, token: str, ca_file: Path) -> None:
        self._token = token
        self._pool = urllib3.connection_from_url(
            url, ca_certs=str(ca_file), maxsize=_PARALLEL, retries=False, timeout=120
        )
        self._resources: dict[str, _Resource] = {}

    def send(
        self, method: str, path: str, body: object = None, **headers: str
    ) -> urllib3.BaseHTTPResponse:
        """One request, whatever its status."""
        return self._pool.request(
            method,
            path,
            body=None if body is None else msgspec.json.encode(body),
            headers={
                "authorization": f"Bearer {self._token}",
                "content-type": "application/json",
                **{name.replace("_", "-"): value for name, value in headers.items()},
            },
        )

    def request(self, method: str, path: str, body: object = None, **headers: str) -> Object:
        response = self.send(method, path, body, **headers)
        if response.status >= 400:
            detail = response.data.decode(errors="replace").strip()
            raise ApiError(response.status, f"{method} {path}: {response.status} {detail}")
        return msgspec.json.decode(response.data, type=Object)

    def stream(self, path: str, accept: str = "application/json") -> Iterator[bytes]:
        """The body of a watch, in pieces as they arrive."""
        headers = {"authorization": f"Bearer {self._token}", "accept": accept}
        with self._pool.request(
            "GET", path, headers=headers, preload_content=False, timeout=None
        ) as response:
            if response.status != 200:
                raise ApiError(response.status, f"GET {path}: {response.status}")
            yield from response.stream()

    def path(self, kind: str, name: str = "", namespace: str | None = "default") -> str:
        if kind not in self._resources:
            self._discover()
        if kind not in self._resources:
            raise ApiError(404, f"the API server has no kind {kind}")
        root, plural, namespaced = self._resources[kind]
        scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
        return f"{root}{scope}/{plural}/{name}".rstrip("/")

    def create(self, item: Object) -> Object:
        namespace = item["metadata"].get("namespace", "default")
        return self.request("POST", self.path(item["kind"], namespace=namespace), item)

    def create_all(self, items: Iterable[Object]) -> builtins.list[Object]:
        """Create objects side by side, so in no fixed order."""
        with ThreadPoolExecutor(_PARALLEL) as pool:
            return list(pool.map(self.create, items))

    def get(self, kind: str, name: str, namespace: str = "default") -> Object:
        return self.request("GET", self.path(kind, name, namespace))

    def find(self, kind: str, name: str, namespace: str = "default") -> Object | None:
        """The object, or None if there is none."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def each(
        self, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> Iterator[Object]:
        """Objects in one namespace or in all, a page at a time."""
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": "2000"}
        while True:
            page = self.request("GET", f"{self.path(kind, '', namespace)}?{urlencode(query)}")
            yield from page["items"]
            query["continue"] = page["metadata"].get("continue", "")
            if not query["continue"]:
                return

    def list(
        self, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        return list(self.each(kind, namespace, labels=labels, fields=fields))

    def patch(
        self, kind: str, name: str, patch: object, namespace: str = "default", how: str = "merge"
    ) -> Object:
        """`how` is merge, strategic or json. `name` may end in a subresource: "web/resize"."""
        path = self.path(kind, name, namespace)
        return self.request("PATCH", path, patch, content_type=_PATCH_TYPES[how])

    def status(self, kind: str, name: str, status: Object, namespace: str = "default") -> Object:
        return self.patch(kind, f"{name}/status", {"status": status}, namespace)

    def bind(self, pod: str, node: str, namespace: str = "default") -> None:
        binding = {"metadata": {"name": pod}, "target": {"name": node}}
        self.request("POST", self.path("pods", f"{pod}/binding", namespace), binding)

    def delete(
        self, kind: str, name: str = "", namespace: str = "default", grace: int | None = 0
    ) -> None:
        """Delete one object, or with no name all in the namespace. By default pods go at once."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        self.request("DELETE", self.path(kind, name, namespace), options)

    def _discover(self) -> None:
        found: dict[str, _Resource] = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=_DISCOVERY)["items"]:
                for version in group["versions"]:
                    parts = (root, group["metadata"].get("name"), version["version"])
                    for entry in version.get("resources", ()):
                        resource = _Resource(
                            "/".join(filter(None, parts)),
                            entry["resource"],
                            entry["scope"] == "Namespaced",
                        )
                        found.setdefault(resource.plural, resource)
                        found.setdefault(entry["responseKind"]["kind"], resource)
        self._resources = found
