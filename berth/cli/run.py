"""`berth run`."""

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
    # How often each watch is renewed. It is hidden because only tests have a use for it.
    watch_timeout: Annotated[int, Option(min=1, max=3600, hidden=True)] = 30,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Schedule the pods that name Berth as their scheduler."""
    from berth_scheduler.service.run import run_scheduler

    run_scheduler(
        scheduler_names=scheduler_name,
        config=config,
        plugins=plugin,
        metrics_listen=metrics_listen,
        leader_elect=leader_elect,
        lease_namespace=lease_namespace,
        replace_kube_scheduler=replace_kube_scheduler,
        watch_seconds=watch_timeout,
        kubeconfig=kubeconfig,
        context=context,
    )
