"""`berth controller`."""

from datetime import timedelta
from typing import Annotated

from typer import Option

from berth.cli.options import Context, Kubeconfig
from berth_scheduler.errors import BerthError

_SHORTEST_HOURS, _LONGEST_HOURS = 0.01, 10 * 365 * 24


def controller(
    certificates: Annotated[
        bool, Option(help="Issue and renew the webhook's certificate, and keep its caBundle.")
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
    """Keep the webhook's certificate and the status of PodGroups."""
    if not _SHORTEST_HOURS <= certificate_hours <= _LONGEST_HOURS:
        raise BerthError(f"--certificate-hours must be from {_SHORTEST_HOURS} to {_LONGEST_HOURS}")

    import asyncio
    import logging

    from berth_scheduler.controller.operator import operate
    from berth_scheduler.kube.credentials import Credentials
    from berth_scheduler.runtime.health import parse_address

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("berth_scheduler").setLevel(logging.INFO)
    health = parse_address(health_listen, "--health-listen")
    lifetime = timedelta(hours=certificate_hours) if certificates else None
    asyncio.run(
        operate(Credentials(kubeconfig, context), health=health, certificate_lifetime=lifetime)
    )
