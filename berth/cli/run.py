"""`berth run`."""

from typing import Annotated

from typer import Option

from berth.cli.options import Context, Kubeconfig


def run(
    scheduler_name: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Serve pods with this schedulerName. Repeatable. Default: berth."
        ),
    ] = None,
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
    watch_timeout: Annotated[
        int, Option(min=1, max=3600, metavar="SECONDS", help="Renew each watch this often.")
    ] = 30,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Schedule the pods that name Berth as their scheduler."""
    import logging

    import uvloop

    from scheduler.engine.profile import Profile
    from scheduler.engine.queue import Backoff
    from scheduler.kube.credentials import Credentials
    from scheduler.kube.lease import SCHEDULER_NAMES, LeaseSettings
    from scheduler.service.health import parse_address
    from scheduler.service.server import Settings, serve

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    address = parse_address(metrics_listen, "--metrics-listen")
    credentials = Credentials(kubeconfig, context)
    names = scheduler_name or ["berth"]
    home = credentials.namespace if credentials.in_cluster else "kube-system"
    lease = LeaseSettings(
        lease_namespace or home, names[0], annotations={SCHEDULER_NAMES: ",".join(names)}
    )
    profiles = [Profile.default(name) for name in names]
    settings = Settings(
        profiles, Backoff(), None if leader_elect is False else lease, address, watch_timeout
    )
    uvloop.run(serve(credentials, settings))
