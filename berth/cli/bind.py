"""`berth bind`."""

from typing import Annotated

from typer import Argument, Exit, Option

from berth.cli.options import Config, Context, Kubeconfig, Namespace, Plugins, PodName, locate


def bind(
    pod: PodName,
    node: Annotated[str, Argument(metavar="NODE", help="The name of the node.")],
    force: Annotated[bool, Option("--force", help="Bind although the filters object.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only run the filters.")] = False,
    namespace: Namespace = None,
    config: Config = None,
    plugin: Plugins = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put a Pending pod on a node, if the filters allow it.

    Exits 1 if they do not, and 2 if the pod cannot be bound at all.
    """
    import asyncio

    from berth_scheduler.commands.bind_run import run
    from berth_scheduler.config import load_policy
    from berth_scheduler.kube.credentials import Credentials

    policy = load_policy(config, plugin)
    credentials = Credentials(kubeconfig, context)
    key = "/".join(locate(pod, namespace or credentials.namespace))
    allowed = asyncio.run(run(credentials, policy, key, node, force=force, dry_run=dry_run))
    raise Exit(0 if allowed else 1)
