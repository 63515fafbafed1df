"""The `berth` command.

Each command lives in its own module and imports the heavy packages inside its function, so that
`--help` answers at once.
"""

import io
import sys
from typing import Annotated

import typer

from berth.cli import (
    bind,
    controller,
    drain_plan,
    explain,
    lint,
    rebalance,
    run,
    sandbox,
    simulate,
    webhook,
)
from berth_scheduler.errors import BerthError
from berth_scheduler.runtime.allocator import keep_scratch_memory
from berth_scheduler.text import printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("berth", version("berth-scheduler"))
        raise typer.Exit


@app.callback()
def berth(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A Kubernetes scheduler in Python, with a webhook that warns before a manifest hurts."""


app.command()(sandbox.sandbox)
app.command()(run.run)
app.command()(explain.explain)
app.command()(simulate.simulate)
app.command()(drain_plan.drain_plan)
app.command()(rebalance.rebalance)
app.command()(bind.bind)
app.command()(controller.controller)
app.command()(webhook.webhook)
app.command()(lint.lint)


def main() -> None:
    keep_scratch_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name from a file may hold letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except BerthError as error:
        print(f"berth: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
