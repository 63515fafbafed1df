# Each Service's name becomes the job label, which tells Berth's scheduler_* metrics from
# kube-scheduler's.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: berth
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth}
  endpoints:
    - {port: http, interval: 30s}
