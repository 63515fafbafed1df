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
    token_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Hear only calls to /validate/TOKEN, with the token in it."),
    ] = None,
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
    from berth_webhook.server.run import run_webhook

    run_webhook(
        certificate_file=tls_cert,
        key_file=tls_key,
        token_file=token_file,
        review_listen=listen,
        metrics_listen=metrics_listen,
        drain_seconds=drain_seconds,
        config=config,
        plugins=plugin,
        kubeconfig=kubeconfig,
        context=context,
    )
