"""`berth run`."""

from pathlib import Path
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
    shadow: Annotated[
        bool, Option("--shadow", help="Write nothing: only judge the binds that others make.")
    ] = False,
    admission_listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            help="Rule here on other schedulers' Bindings, and take labelled namespaces' pods.",
        ),
    ] = None,
    tls_cert: Annotated[
        Path | None, Option(metavar="FILE", help="PEM certificate for --admission-listen.")
    ] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="Its private key.")] = None,
    tls_ca: Annotated[
        Path | None, Option(metavar="FILE", help="Its authorities, to verify the leader by.")
    ] = None,
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="The secret that ends the path of each call.")
    ] = None,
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
        shadow=shadow,
        admission_listen=admission_listen,
        certificate_file=tls_cert,
        key_file=tls_key,
        authorities_file=tls_ca,
        token_file=token_file,
        watch_seconds=watch_timeout,
        kubeconfig=kubeconfig,
        context=context,
    )
