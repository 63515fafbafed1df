"""`berth sandbox`."""

import os
import shlex
import signal
import subprocess
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from berth.cli import options
from berth_scheduler.errors import BerthError

if TYPE_CHECKING:
    from berth.sandbox.sandbox import Sandbox

# The largest cluster that Kubernetes supports.
_MOST_NODES = 5000


def sandbox(
    command: Annotated[
        list[str] | None,
        Argument(metavar="-- COMMAND", help="Run this against the sandbox, then stop."),
    ] = None,
    nodes: Annotated[int, Option(min=0, max=_MOST_NODES, help="Simulated nodes.")] = 6,
    zones: Annotated[int, Option(min=1, help="Zones that the nodes are dealt into.")] = 3,
    gpus: Annotated[int, Option(min=0, max=1024, help="nvidia.com/gpu on each node.")] = 0,
    config: options.Config = None,
    plugin: options.Plugins = None,
) -> None:
    """Run a local control plane with simulated nodes, and Berth.

    Needs no Docker. Your own kubeconfig is neither read nor changed.
    """
    from berth.sandbox.sandbox import start

    policy_flags = [f"--plugin={each}" for each in plugin or ()]
    if config:
        policy_flags.append(f"--config={config}")
    for number in (signal.SIGINT, signal.SIGTERM):  # A script's background job ignores the first.
        signal.signal(number, signal.default_int_handler)
    print("Starting the sandbox...", file=sys.stderr)
    try:
        with start(nodes, zones, gpus, policy_flags) as running:
            if command:
                raise Exit(_run(command, running))
            print(_instructions(running), flush=True)
            running.watch_over()
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        raise Exit(130 if command else 0) from None


def _run(command: list[str], running: "Sandbox") -> int:
    try:
        status = subprocess.call(command, env=os.environ | running.environment())
    except OSError as error:
        raise BerthError(f"cannot run {command[0]}: {error.strerror}") from error
    return status if status >= 0 else 128 - status


def _instructions(running: "Sandbox") -> str:
    variables = running.environment()
    directory = running.plane.directory
    return f"""The sandbox is ready. Point another terminal at it:

  export KUBECONFIG={shlex.quote(variables["KUBECONFIG"])}
  export KUBECACHEDIR={shlex.quote(variables["KUBECACHEDIR"])}
  export PATH={shlex.quote(str(directory / "bin"))}:"$PATH"

Berth places the pods that have `schedulerName: berth`, and kube-scheduler the others.

  Scheduler metrics  {running.scheduler.metrics_url}
  Webhook metrics    {running.webhook.metrics_url}
  Logs               {directory}/*.log

Ctrl-C stops the sandbox and removes everything in it."""
