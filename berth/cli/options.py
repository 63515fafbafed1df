"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Kubeconfig = Annotated[
    Path | None, Option("--kubeconfig", help="Kubeconfig file. Default: as kubectl finds it.")
]
Context = Annotated[str | None, Option("--context", help="Kubeconfig context to use.")]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A KubeSchedulerConfiguration v1 file.")
]
Plugins = Annotated[
    list[str] | None,
    Option("--plugin", metavar="FILE_OR_MODULE", help="Load plugins from it. Repeatable."),
]
NamespaceOption = Annotated[
    str | None, Option("--namespace", "-n", help="Default: the context's namespace.")
]
Output = Annotated[Format, Option("--output", "-o", help="Output format.")]
PodArgument = Annotated[str, Argument(metavar="POD", help="NAME, pod/NAME or NAMESPACE/NAME.")]


def locate(pod: str, default_namespace: str) -> tuple[str, str]:
    """The namespace and the name in a `PodArgument`."""
    prefix, _, name = pod.rpartition("/")
    return default_namespace if prefix in ("", "po", "pod", "pods") else prefix, name
