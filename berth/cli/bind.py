"""`berth bind`."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from berth.cli.options import (
    Config,
    Context,
    Kubeconfig,
    NamespaceOption,
    Plugins,
    PodArgument,
    locate,
)
from berth.cli.output import note


def bind(
    pod: PodArgument,
    node: Annotated[str, Argument(metavar="NODE", help="The name of the node.")],
    force: Annotated[bool, Option("--force", help="Bind although the filters object.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only run the filters.")] = False,
    namespace: NamespaceOption = None,
    config: Config = None,
    plugin: Plugins = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put a Pending pod on a node, if the filters allow it.

    Exits 1 if they do not, and 2 if the pod cannot be bound at all.
    """
    from berth_scheduler.commands.bind import BindVerdict, run
    from berth_scheduler.commands.shared.terminal import joined
    from berth_scheduler.config import load_policy
    from berth_scheduler.kube.credentials import Credentials

    def show_objections(verdict: BindVerdict) -> None:
        if verdict.objections:
            lines = [f"{'Forcing' if force else 'Refusing to bind'} {key} to {verdict.node}:"]
            lines += [f"  {reason}" for reason in verdict.objections]
            lines += [] if force else ["Pass --force to bind it all the same."]
            print(joined(lines), file=sys.stderr)

    policy = load_policy(config, plugin)
    credentials = Credentials(kubeconfig, context)
    key = "/".join(locate(pod, namespace or credentials.namespace))
    verdict = run(
        key,
        node,
        policy,
        credentials,
        force=force,
        dry_run=dry_run,
        note=note,
        on_verdict=show_objections,
    )
    if not verdict.allowed:
        raise Exit(1)
    print(joined([f"{key} {'would be' if dry_run else 'is'} bound to {verdict.node}"]))
