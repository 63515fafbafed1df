"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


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
Namespace = Annotated[
    str | None, Option("--namespace", "-n", help="Default: the context's namespace.")
]
Output = Annotated[Format, Option("--output", "-o", help="Output format.")]
