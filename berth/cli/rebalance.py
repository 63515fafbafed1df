"""`berth rebalance`."""

import sys
from functools import partial
from typing import Annotated

from typer import Exit, Option

from berth.cli.options import Config, Context, Format, Kubeconfig, Output, Plugins
from berth.cli.output import note, print_json
from berth_scheduler.errors import BerthError
from berth_scheduler.text import printable


def rebalance(
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Move pods of this namespace.")
    ] = None,
    everywhere: Annotated[
        bool, Option("--all-namespaces", "-A", help="Move pods of any namespace.")
    ] = False,
    apply: Annotated[bool, Option("--apply", help="Evict. Without it, only plan.")] = False,
    max_moves: Annotated[int, Option(min=1, max=10_000, help="Stop after this many.")] = 10,
    timeout: Annotated[
        int,
        Option(min=1, max=86_400, metavar="SECONDS", help="Wait this long for each replacement."),
    ] = 300,
    scheduler_name: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Move pods with this schedulerName. Default: the policy's."),
    ] = None,
    allow_downtime: Annotated[
        bool, Option("--allow-downtime", help="Also move a workload's only Ready replica.")
    ] = False,
    output: Output = Format.TEXT,
    config: Config = None,
    plugin: Plugins = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Fix skewed spread and broken affinity by moving pods.

    Proposes only evictions that trials show to help. Needs -n or -A.

    Exits 1 if --apply stopped because the cluster did not follow the plan.
    """
    if bool(namespace) == everywhere:
        raise BerthError("pass either -n NAMESPACE or -A")

    from berth_scheduler.commands.rebalance import run, text
    from berth_scheduler.commands.rebalance.movable import Scope
    from berth_scheduler.config import load_policy
    from berth_scheduler.kube.credentials import Credentials

    policy = load_policy(config, plugin)
    scope = Scope(namespace or None, scheduler_name or policy.names, max_moves, allow_downtime)
    credentials = Credentials(kubeconfig, context)
    if not apply:
        plan = run.run(scope, policy, credentials, note=note)
        if output is Format.JSON:
            print_json(plan)
        else:
            print(text.render(plan, max_moves, applying=False))
        return

    show = partial(print, file=sys.stderr if output is Format.JSON else sys.stdout, flush=True)
    applied = run.apply(
        scope,
        policy,
        credentials,
        timeout=timeout,
        note=note,
        on_plan=lambda plan: show(text.render(plan, max_moves, applying=True)),
        say=lambda line: show(printable(line)),
    )
    if summary := text.summary(applied):
        show(printable(summary))
    if output is Format.JSON:
        print_json(applied)
    raise Exit(1 if applied.stopped else 0)
