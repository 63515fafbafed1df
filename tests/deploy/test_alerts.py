"""Every alert rule under promtool: one history that must fire it, and one that must not."""

import shutil
import subprocess

import pytest
import yaml

from tests.support.manifests import DEPLOY

RULES = yaml.safe_load((DEPLOY / "monitoring" / "alerts.yaml").read_text())["spec"]
ALERTS = {rule["alert"]: rule for group in RULES["groups"] for rule in group["rules"]}

LEADER = 'leader_election_master_status{job="berth-scheduler", instance="%s"}'
ATTEMPTS = 'scheduler_schedule_attempts_total{job="berth-scheduler", result="%s"}'
WRITES = 'berth_api_writes_total{job="berth-scheduler", code="%s"}'
RACES = 'berth_overcommit_races_total{job="berth-scheduler"}'
UNREVIEWED = 'berth_unreviewed_binds_total{job="berth-scheduler"}'
RULINGS = 'berth_binding_reviews_total{job="berth-scheduler", result="%s"}'
UP = 'up{job="berth-webhook", instance="%s"}'
SYNCED = 'berth_webhook_state_synced{job="berth-webhook"}'
EXPIRY = 'berth_webhook_certificate_expiry_timestamp_seconds{job="berth-webhook"}'
KUBE_SCHEDULER = 'leader_election_master_status{job="kube-scheduler"}'

# One sample a minute, judged at minute 20: (fires, stays quiet).
HISTORIES = {
    "BerthHasNoLeader": (
        {LEADER % "a": "1x10 stale", LEADER % "b": "0x20", KUBE_SCHEDULER: "1x20"},
        {LEADER % "a": "1x18 stale", LEADER % "b": "0x19 1"},
    ),
    "BerthAttemptsFail": (
        {ATTEMPTS % "error": "0+10x20", ATTEMPTS % "scheduled": "0+90x20"},
        {ATTEMPTS % "error": "0+1x20", ATTEMPTS % "unschedulable": "0+99x20"},
    ),
    "BerthWritesFail": (
        {WRITES % "500": "0+20x20", WRITES % "201": "0+80x20"},
        {WRITES % "409": "0+50x20", WRITES % "500": "0+1x20", WRITES % "201": "0+49x20"},
    ),
    "BerthRacesAnotherScheduler": ({RACES: "0x15 1x4"}, {RACES: "0 3x19"}),
    "BerthIsNotAskedAboutBindings": ({UNREVIEWED: "0+2x20"}, {UNREVIEWED: "0x17 9x2"}),
    "BerthKeepsRefusingBindings": (
        {RULINGS % "refused": "0+6x20"},
        {RULINGS % "refused": "0x15 9x4", RULINGS % "allowed": "0+99x20"},
    ),
    "BerthWebhookIsDown": (
        {UP % "a": "0x20", UP % "b": "1x5 0x14"},
        {UP % "a": "0x20", UP % "b": "1x20"},
    ),
    "BerthWebhookStateIsStale": ({SYNCED: "1x5 0x14"}, {SYNCED: "1x15 0x4"}),
    "BerthWebhookCertificateExpires": ({EXPIRY: f"{13 * 86400}x20"}, {EXPIRY: f"{30 * 86400}x20"}),
}


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
@pytest.mark.parametrize("alert", ALERTS)
def test_an_alert_fires_when_it_should_and_only_then(alert, tmp_path):
    def case(history, firing):
        expression = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
        expected = [{"labels": "{}", "value": firing}]
        return {
            "interval": "1m",
            "input_series": [
                {"series": name, "values": values} for name, values in history.items()
            ],
            "promql_expr_test": [{"expr": expression, "eval_time": "20m", "exp_samples": expected}],
        }

    fires, quiet = HISTORIES[alert]
    tests = {"rule_files": ["rules.yaml"], "tests": [case(fires, 1), case(quiet, 0)]}
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(RULES))
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(tests))
    done = subprocess.run(
        ["promtool", "test", "rules", "tests.yaml"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
