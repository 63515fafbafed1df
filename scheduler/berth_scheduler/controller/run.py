"""Starts `berth controller`: checks its options, and runs the operator."""

import logging
from datetime import timedelta
from pathlib import Path

from berth_scheduler.controller.operator import operate
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.runtime import event_loop
from berth_scheduler.runtime.listening import Address
from berth_scheduler.runtime.logs import log_to_stderr

_SHORTEST_HOURS, _LONGEST_HOURS = 0.01, 10 * 365 * 24


def run_controller(
    *,
    certificates: bool,
    certificate_hours: float,
    health_listen: str,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Run until SIGTERM or SIGINT."""
    if not _SHORTEST_HOURS <= certificate_hours <= _LONGEST_HOURS:
        raise BerthError(f"--certificate-hours must be from {_SHORTEST_HOURS} to {_LONGEST_HOURS}")
    log_to_stderr(others=logging.WARNING)  # At INFO, kopf logs every event that it handles.
    health = Address.parse(health_listen, "--health-listen")
    lifetime = timedelta(hours=certificate_hours) if certificates else None
    credentials = Credentials(kubeconfig, context)
    event_loop.run(operate(credentials, health=health, certificate_lifetime=lifetime))
