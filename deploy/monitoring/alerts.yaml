apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: berth
spec:
  groups:
    - name: berth-scheduler
      rules:
        - alert: BerthHasNoLeader
          expr: absent(leader_election_master_status{job="berth-scheduler"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No replica holds the Lease, so Berth's pods stay Pending.
        - alert: BerthAttemptsFail
          expr: >-
            sum(rate(scheduler_schedule_attempts_total{job="berth-scheduler", result="error"}[5m]))
            / sum(rate(scheduler_schedule_attempts_total{job="berth-scheduler"}[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Over 5% of attempts end in an error. The pods' events name the cause.
        # 404, 409 and 422 are left out: they answer a write to a pod that has since changed.
        - alert: BerthWritesFail
          expr: >-
            sum(rate(berth_api_writes_total{job="berth-scheduler", code!~"2..|404|409|422"}[5m]))
            / sum(rate(berth_api_writes_total{job="berth-scheduler"}[5m])) > 0.1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The API server refuses or drops over 10% of the scheduler's writes.
        - alert: BerthRacesAnotherScheduler
          expr: sum(increase(berth_overcommit_races_total{job="berth-scheduler"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Berth and another scheduler gave away the same room.
        - alert: BerthIsNotAskedAboutBindings
          expr: sum(rate(berth_unreviewed_binds_total{job="berth-scheduler"}[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Other schedulers bind unchecked. The API server may not reach berth-admission.
        - alert: BerthKeepsRefusingBindings
          expr: sum(rate(berth_binding_reviews_total{job="berth-scheduler", result="refused"}[2m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Another scheduler's pods keep being turned away from room that Berth holds.
    - name: berth-webhook
      rules:
        - alert: BerthWebhookIsDown
          expr: absent(up{job="berth-webhook"} == 1)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Manifests are admitted unchecked, even in namespaces that deny nodeName.
        - alert: BerthWebhookStateIsStale
          expr: berth_webhook_state_synced{job="berth-webhook"} == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A webhook replica cannot follow the cluster, and predicts no failures.
        # A certificate of 90 days is replaced with 30 left.
        - alert: BerthWebhookCertificateExpires
          expr: >-
            berth_webhook_certificate_expiry_timestamp_seconds{job="berth-webhook"} - time()
            < 14 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The webhook's certificate was not renewed. See the controller's log.
