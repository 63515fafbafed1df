"""One control plane for many test modules in turn, since starting one takes seconds."""

from contextlib import ExitStack, contextmanager

from tests.support.cluster import Cluster

_ACCESS = ("clusterrolebindings", "clusterroles", "rolebindings", "roles", "serviceaccounts")
# A namespace needs a controller to delete it, and a definition lingers in discovery.
_LASTING = ("namespaces", "customresourcedefinitions")


class SharedCluster(ExitStack):
    """Starts when first borrowed, and again after a change that cannot be undone."""

    def __init__(self, api_server_flags):
        super().__init__()
        self._flags = api_server_flags
        self._cluster = None

    @contextmanager
    def borrowed(self):
        if self._cluster is None:
            self._cluster = self.enter_context(Cluster(self._flags))
            self._programs = self._cluster.running_programs()
            self._own = self._objects(_ACCESS + _LASTING)
        restored = False
        try:
            yield self._cluster
            restored = self._restore()
        finally:
            if not restored:
                self._cluster = None
                self.close()

    def _restore(self):
        cluster = self._cluster
        if cluster.running_programs() != self._programs or self._objects(_LASTING) - self._own:
            return False
        cluster.wipe()
        for kind, name, namespace in self._objects(_ACCESS) - self._own:
            cluster.api.delete(kind, name, namespace)
        return True

    def _objects(self, kinds):
        return {
            (kind, item["metadata"]["name"], item["metadata"].get("namespace"))
            for kind in kinds
            for item in self._cluster.api.each(kind)
        }
