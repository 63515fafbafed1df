"""`berth lint`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from berth.cli.options import Config, Context, Format, Kubeconfig, NamespaceOption, Output, Plugins
from berth.cli.output import note
from berth_scheduler.errors import BerthError
from berth_scheduler.text import printable


def lint(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH", help="Files, folders, or - for standard input.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        Option("--filename", "-f", metavar="PATH", help="The same, as in kubectl. Repeatable."),
    ] = None,
    cluster: Annotated[
        bool, Option("--cluster", help="Add the checks that need the live cluster.")
    ] = False,
    skip_others: Annotated[
        bool,
        Option("--skip-others", help="Pass over YAML that holds no Kubernetes object."),
    ] = False,
    output: Output = Format.TEXT,
    namespace: NamespaceOption = None,
    config: Config = None,
    plugin: Plugins = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say what manifests will really do, before the apply.

    Exits 0 if clean, 1 on findings, and 2 if some input cannot be read.
    """
    paths = [*(files or ()), *(paths or ())]
    if not paths:
        raise BerthError("nothing to lint: pass a file, a folder or -")

    import json

    import msgspec

    from berth_webhook.lint import run

    live = None
    if cluster:
        from berth_scheduler.config import load_policy
        from berth_scheduler.kube.credentials import Credentials

        live = load_policy(config, plugin), Credentials(kubeconfig, context)

    unreadable = False

    def complain(error: BerthError) -> None:
        nonlocal unreadable
        unreadable = True
        print(f"berth: {printable(str(error))}", file=sys.stderr)

    reports = run(
        paths, complain, live=live, namespace=namespace, skip_others=skip_others, note=note
    )
    if output is Format.JSON:
        print(json.dumps({"findings": msgspec.to_builtins(reports)}, indent=2))
    else:
        for report in reports:
            print(report.text())
    raise Exit(2 if unreadable else 1 if reports else 0)
