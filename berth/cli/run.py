"""`berth run`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from berth.cli.options import Config, Context, Kubeconfig, Plugins


def run(
    scheduler_name: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Serve pods with this schedulerName. Repeatable. Default: berth."
        ),
    ] = None,
    config: Config = None,
    plugin: Plugins = None,
    metrics_listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to serve /metrics, /livez and /readyz.")
    ] = "127.0.0.1:10251",
    leader_elect: Annotated[
        bool | None, Option(help="Hold a Lease, so that one replica schedules. Default: on.")
    ] = None,
    lease_namespace: Annotated[
        str | None,
        Option(metavar="NAME", help="Default: the pod's own namespace, or else kube-system."),
    ] = None,
    replace_kube_scheduler: Annotated[
        bool,
        Option("--replace-kube-scheduler", help="Allow kube-scheduler's own name and Lease."),
    ] = False,
    watch_timeout: Annotated[
        int, Option(min=1, max=3600, metavar="SECONDS", help="Renew each watch this often.")
    ] = 30,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Schedule the pods that name Berth as their scheduler."""
    import logging

    import uvloop

    from berth_scheduler.config import load_policy
    from berth_scheduler.kube.credentials import Credentials
    from berth_scheduler.runtime.health import parse_address
    from berth_scheduler.service.server import Settings, serve

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    address = parse_address(metrics_listen, "--metrics-listen")
    policy = load_policy(config, plugin, scheduler_name)
    election = replace(
        policy.election,
        enabled=policy.election.enabled if leader_elect is None else leader_elect,
        namespace=lease_namespace or policy.election.namespace,
    )
    policy = replace(policy, election=election)
    if not replace_kube_scheduler:
        policy.refuse_takeover()
    credentials = Credentials(kubeconfig or policy.connection.kubeconfig, context)
    uvloop.run(serve(credentials, Settings(policy, address, watch_timeout)))
