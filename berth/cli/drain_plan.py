"""`berth drain-plan`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from berth.cli.options import Config, Context, Format, Kubeconfig, Output, Plugins
from berth.cli.output import note, print_json, progress_bar
from berth_scheduler.errors import BerthError


def drain_plan(
    nodes: Annotated[
        list[str] | None, Argument(metavar="NODE", help="In the order of the drain.")
    ] = None,
    selector: Annotated[
        str | None, Option("--selector", "-l", help="Drain the nodes with these labels.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        Option("--filename", "-f", metavar="PATH", help="Read the cluster from it. Repeatable."),
    ] = None,
    on_cluster: Annotated[
        bool, Option("--cluster", help="Put the files on top of the live cluster.")
    ] = False,
    output: Output = Format.TEXT,
    config: Config = None,
    plugin: Plugins = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show where each pod would go if nodes were drained. Writes nothing.

    Exits 0 if every pod would run again elsewhere, 1 if not, and 2 if the input cannot be read.
    """
    if bool(nodes) == (selector is not None):
        raise BerthError("name the nodes to drain, or pass -l SELECTOR, but not both")

    from berth_scheduler.commands.drain import text
    from berth_scheduler.commands.drain.run import run
    from berth_scheduler.config import load_policy
    from berth_scheduler.kube.credentials import Credentials
    from berth_scheduler.model.selector_text import parse_selector

    which = (nodes or []) if selector is None else parse_selector(selector)
    policy = load_policy(config, plugin)
    credentials = Credentials(kubeconfig, context) if on_cluster or not files else None
    with progress_bar("Placing replacements") as progress:
        plan = run(
            which, policy, files=files or (), credentials=credentials, note=note, progress=progress
        )
    if output is Format.JSON:
        print_json(plan)
    else:
        print(text.render(plan))
    raise Exit(0 if plan.safe else 1)
