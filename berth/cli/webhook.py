"""`berth webhook`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from berth.cli.options import Config, Context, Kubeconfig, Plugins


def webhook(
    tls_cert: Annotated[
        Path, Option(metavar="FILE", help="PEM certificate. Loaded again when it changes.")
    ],
    tls_key: Annotated[Path, Option(metavar="FILE", help="Its private key.")],
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to serve POST /validate.")
    ] = "127.0.0.1:8443",
    metrics_listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to serve /metrics, /livez and /readyz.")
    ] = "127.0.0.1:10252",
    drain_seconds: Annotated[
        int, Option(min=0, metavar="N", help="Keep answering this long after SIGTERM.")
    ] = 0,
    config: Config = None,
    plugin: Plugins = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Serve the admission webhook that warns about spec.nodeName."""
    import logging

    import uvloop

    from berth_scheduler.config import load_policy
    from berth_scheduler.errors import BerthError
    from berth_scheduler.kube.credentials import Credentials
    from berth_scheduler.runtime.health import parse_address
    from berth_webhook.server.cluster_cache import ClusterCache
    from berth_webhook.server.run import serve

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    address = parse_address(listen, "--listen")
    metrics_address = parse_address(metrics_listen, "--metrics-listen")
    policy = load_policy(config, plugin)
    credentials: Credentials | BerthError
    try:
        credentials = Credentials(kubeconfig, context)
    except BerthError as error:
        if kubeconfig or context:
            raise
        credentials = error
    with policy.refreshing():
        uvloop.run(
            serve(
                ClusterCache(credentials, policy),
                listen=address,
                metrics_listen=metrics_address,
                certificate_file=tls_cert,
                key_file=tls_key,
                drain_seconds=drain_seconds,
            )
        )
