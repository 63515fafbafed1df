"""The fields of a KubeSchedulerConfiguration v1, and the reading of its file."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from berth_scheduler.errors import BerthError
from berth_scheduler.manifests.files import read
from berth_scheduler.manifests.manifest import Manifest
from berth_scheduler.model.wire import StrictWire

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"
MAX_BYTES = 1 << 20  # The most that a ConfigMap holds.

Percentage = Annotated[int, Meta(ge=0, le=100)]
Positive = Annotated[int, Meta(gt=0, lt=2**31)]
Whole = Annotated[int, Meta(ge=0, lt=2**31)]


class PluginRef(StrictWire):
    name: str
    weight: Whole = 0


class PluginSet(StrictWire):
    enabled: list[PluginRef] = field(default_factory=list)
    disabled: list[PluginRef] = field(default_factory=list)


Point = Literal[
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
]


class PluginConfig(StrictWire):
    name: str
    args: dict[str, Any] = field(default_factory=dict)


class ProfileConfig(StrictWire):
    scheduler_name: str | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: dict[str, Any] = field(default_factory=dict)
    """A `PluginSet` for each `Point`, and for `multiPoint`."""
    plugin_config: list[PluginConfig] = field(default_factory=list)


class LeaderElection(StrictWire):
    leader_elect: bool = True
    lease_duration: str = "15s"
    renew_deadline: str = "10s"
    retry_period: str = "2s"
    resource_lock: Literal["", "leases"] = ""
    resource_name: str = ""
    resource_namespace: str = ""


class ClientConnection(StrictWire):
    kubeconfig: str = ""
    qps: float = 0
    burst: Whole = 0
    content_type: str = ""
    accept_content_types: str = ""


class Configuration(StrictWire):
    api_version: str = API_VERSION
    kind: str = KIND
    profiles: list[ProfileConfig] = field(default_factory=list)
    extenders: list[Any] = field(default_factory=list)
    pod_initial_backoff_seconds: Positive = 1
    pod_max_backoff_seconds: Positive = 10
    leader_election: LeaderElection = field(default_factory=LeaderElection)
    client_connection: ClientConnection = field(default_factory=ClientConnection)
    parallelism: Positive | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    enable_profiling: bool | None = None
    enable_contention_profiling: bool | None = None
    delay_cache_until_active: bool | None = None

    def unneeded(self) -> Iterator[str]:
        """The tuning fields that are set, and mean nothing to Berth."""
        values = {
            "parallelism": self.parallelism,
            "percentageOfNodesToScore": self.percentage_of_nodes_to_score,
            "enableProfiling": self.enable_profiling,
            "enableContentionProfiling": self.enable_contention_profiling,
            "delayCacheUntilActive": self.delay_cache_until_active,
            "clientConnection.contentType": self.client_connection.content_type or None,
            "clientConnection.acceptContentTypes": self.client_connection.accept_content_types
            or None,
        }
        yield from (name for name, value in values.items() if value is not None)
        if any(profile.percentage_of_nodes_to_score is not None for profile in self.profiles):
            yield "percentageOfNodesToScore"


def read_configuration(path: Path) -> Manifest:
    if path.is_dir():
        raise BerthError(f"{path}: --config takes a file, not a folder")
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise BerthError(f"{path}: larger than the limit of 1 MiB for a configuration")
    # A repeated key would silently drop a setting.
    found = list(islice(read([path], unique_keys=True), 2))
    if not found:
        raise BerthError(f"{path}: empty; expected a {KIND}")
    manifest = found[-1]
    if len(found) > 1:
        raise BerthError(f"{path}:{manifest.line}: a second object; expected only a {KIND}")
    for key, wanted in ("kind", KIND), ("apiVersion", API_VERSION):
        if (value := manifest.object[key]) != wanted:
            raise BerthError(f"{path}:{manifest.line_of(key)}: {key} is {value}; expected {wanted}")
    # The reader adds an empty `metadata` to every object, and a configuration has no such field.
    if not manifest.object["metadata"]:
        del manifest.object["metadata"]
    return manifest
