"""Starts `berth run`: turns its options into settings, and serves."""

from dataclasses import replace
from pathlib import Path

from berth_scheduler.config import load_policy
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.runtime import event_loop
from berth_scheduler.runtime.collector import collect_less_often
from berth_scheduler.runtime.listening import Address
from berth_scheduler.runtime.logs import log_to_stderr
from berth_scheduler.service.server import Settings, serve


def run_scheduler(
    *,
    scheduler_names: list[str] | None,
    config: Path | None,
    plugins: list[str] | None,
    metrics_listen: str,
    leader_elect: bool | None,
    lease_namespace: str | None,
    replace_kube_scheduler: bool,
    watch_seconds: int,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Run until SIGTERM or SIGINT. An option that is None leaves the choice to `config`."""
    log_to_stderr()
    address = Address.parse(metrics_listen, "--metrics-listen")
    policy = load_policy(config, plugins, scheduler_names)
    election = replace(
        policy.election,
        enabled=policy.election.enabled if leader_elect is None else leader_elect,
        namespace=lease_namespace or policy.election.namespace,
    )
    policy = replace(policy, election=election)
    if not replace_kube_scheduler:
        policy.refuse_takeover()
    credentials = Credentials(kubeconfig or policy.connection.kubeconfig, context)
    collect_less_often()
    event_loop.run(serve(credentials, Settings(policy, address, watch_seconds)))
