"""A small blocking client over plain dicts, for setting a sandbox up."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3

from berth_scheduler.kube.client import ApiError
from berth_scheduler.model.resources import Resource

Object = dict[str, Any]

_PARALLEL = 16
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Api:
    """`kind` is a kind ("Pod") or a plural ("pods"). Cluster-wide kinds ignore `namespace`."""

    def __init__(self, url: str, token: str, ca_file: Path) -> None:
        self._token = token
        self._pool = urllib3.connection_from_url(
            url, ca_certs=str(ca_file), maxsize=_PARALLEL, retries=False, timeout=120
        )
        self._resources: dict[str, Resource] = {}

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

    def path(self, kind: str, name: str = "", namespace: str | None = "default") -> str:
        if kind not in self._resources:
            self._discover()
        if kind not in self._resources:
            raise ApiError(404, f"the API server has no kind {kind}")
        resource = self._resources[kind]
        collection = resource.path(namespace or "" if resource.namespaced else "")
        return f"{collection}/{name}" if name else collection

    def create(self, item: Object) -> Object:
        namespace = item["metadata"].get("namespace", "default")
        return self.request("POST", self.path(item["kind"], namespace=namespace), item)

    def create_all(self, items: Iterable[Object]) -> list[Object]:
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

    def _discover(self) -> None:
        found: dict[str, Resource] = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=_DISCOVERY)["items"]:
                for version in group["versions"]:
                    for entry in version.get("resources", ()):
                        resource = Resource(
                            entry["responseKind"]["kind"],
                            entry["resource"],
                            group["metadata"].get("name", ""),
                            version["version"],
                            namespaced=entry["scope"] == "Namespaced",
                        )
                        found.setdefault(resource.plural, resource)
                        found.setdefault(resource.kind, resource)
        self._resources = found
