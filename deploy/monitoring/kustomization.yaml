# Needs the Prometheus Operator's definitions, and deploy/ for its namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: berth-system
resources:
  - servicemonitor.yaml
  - alerts.yaml
labels:
  # Add here any label by which your Prometheus selects monitors and rules.
  - pairs: {app.kubernetes.io/name: berth}
configMapGenerator:
  - name: berth-dashboard
    files: [berth.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
