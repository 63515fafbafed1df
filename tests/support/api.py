"""The sandbox's client, with the requests that only tests and benchmarks make."""

from berth.sandbox import api
from berth_scheduler.kube.client import ApiError

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


class Api(api.Api):
    def list(self, kind, namespace=None, *, labels="", fields=""):
        return list(self.each(kind, namespace, labels=labels, fields=fields))

    def stream(self, path, accept="application/json"):
        """The body of a watch, in pieces as they arrive."""
        headers = {"authorization": f"Bearer {self._token}", "accept": accept}
        with self._pool.request(
            "GET", path, headers=headers, preload_content=False, timeout=None
        ) as response:
            if response.status != 200:
                raise ApiError(response.status, f"GET {path}: {response.status}")
            yield from response.stream()

    def patch(self, kind, name, patch, namespace="default", how="merge"):
        """`how` is merge, strategic or json. `name` may end in a subresource: "web/resize"."""
        path = self.path(kind, name, namespace)
        return self.request("PATCH", path, patch, content_type=_PATCH_TYPES[how])

    def status(self, kind, name, status, namespace="default"):
        return self.patch(kind, f"{name}/status", {"status": status}, namespace)

    def bind(self, pod, node, namespace="default"):
        binding = {"metadata": {"name": pod}, "target": {"name": node}}
        self.request("POST", self.path("pods", f"{pod}/binding", namespace), binding)

    def delete(self, kind, name="", namespace="default", grace=0):
        """Delete one object, or with no name all in the namespace. By default pods go at once."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        self.request("DELETE", self.path(kind, name, namespace), options)
