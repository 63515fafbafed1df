"""`berth controller`."""

from typing import Annotated

from typer import Option

from berth.cli.options import Context, Kubeconfig


def controller(
    certificates: Annotated[
        bool, Option(help="Issue and renew the certificates, and keep each caBundle.")
    ] = True,
    certificate_hours: Annotated[
        float, Option(metavar="HOURS", help="How long each certificate is valid.")
    ] = 90 * 24,
    health_listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to serve /livez.")
    ] = "127.0.0.1:10253",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Keep certificates, tokens and the status of PodGroups."""
    from berth_scheduler.controller.run import run_controller

    run_controller(
        certificates=certificates,
        certificate_hours=certificate_hours,
        health_listen=health_listen,
        kubeconfig=kubeconfig,
        context=context,
    )
