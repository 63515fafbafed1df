"""Where a kind of object lives in the API."""

from dataclasses import KW_ONLY, dataclass, replace
from urllib.parse import quote

from berth_scheduler.model.wire import Metadata


@dataclass(frozen=True, slots=True)
class Resource:
    kind: str
    plural: str
    group: str = ""
    version: str = "v1"
    _: KW_ONLY
    namespaced: bool = True
    optional: bool = False
    """A custom resource may be absent, or be installed while Berth runs."""
    older: tuple[str, ...] = ()
    """Versions to try in turn on a server that lacks `version`."""

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def versions(self) -> list["Resource"]:
        return [replace(self, version=each, older=()) for each in (self.version, *self.older)]

    def namespace_of(self, metadata: Metadata) -> str:
        return metadata.namespace or "default" if self.namespaced else ""

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["/apis" if self.group else "/api", self.api_version]
        if namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += [self.plural, quote(name, safe=""), subresource]
        return "/".join(filter(None, parts))
