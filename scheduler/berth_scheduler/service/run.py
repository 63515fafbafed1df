"""Starts `berth run`: turns its options into settings, and serves."""

from dataclasses import replace
from pathlib import Path

from berth_scheduler.config import load_policy
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.reviews.tls import Authorities, Certificate
from berth_scheduler.reviews.token import PathToken
from berth_scheduler.runtime import event_loop
from berth_scheduler.runtime.collector import collect_less_often
from berth_scheduler.runtime.listening import Address
from berth_scheduler.runtime.logs import log_to_stderr
from berth_scheduler.service.admission_server import AdmissionSettings
from berth_scheduler.service.server import Settings, serve
from berth_scheduler.service.shadow import judge_in_shadow


def run_scheduler(
    *,
    scheduler_names: list[str] | None,
    config: Path | None,
    plugins: list[str] | None,
    metrics_listen: str,
    leader_elect: bool | None,
    lease_namespace: str | None,
    replace_kube_scheduler: bool,
    shadow: bool,
    admission_listen: str | None,
    certificate_file: Path | None,
    key_file: Path | None,
    authorities_file: Path | None,
    token_file: Path | None,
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
    if not (replace_kube_scheduler or shadow):
        policy.refuse_takeover()
    admission = _admission(
        admission_listen, certificate_file, key_file, authorities_file, token_file
    )
    if admission and shadow:
        raise BerthError("--shadow rules on nothing, so it takes no --admission-listen")
    if admission and election.enabled and admission.address.everywhere:
        raise BerthError(
            "--admission-listen needs this replica's own address, for standbys to reach the leader"
        )
    credentials = Credentials(kubeconfig or policy.connection.kubeconfig, context)
    collect_less_often()
    settings = Settings(policy, address, watch_seconds, admission)
    event_loop.run((judge_in_shadow if shadow else serve)(credentials, settings))


def _admission(
    listen: str | None,
    certificate: Path | None,
    key: Path | None,
    authorities: Path | None,
    token: Path | None,
) -> AdmissionSettings | None:
    if listen and certificate and key and authorities and token:
        return AdmissionSettings(
            Address.parse(listen, "--admission-listen"),
            Certificate(certificate, key),
            Authorities(authorities),
            PathToken(token),
        )
    if listen or certificate or key or authorities or token:
        raise BerthError(
            "--admission-listen, --tls-cert, --tls-key, --tls-ca and --token-file go together"
        )
    return None
