# Only for finding the replicas' metrics.
apiVersion: v1
kind: Service
metadata:
  name: berth-scheduler
  namespace: berth-system
  labels: {app.kubernetes.io/component: scheduler}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: scheduler}
  ports:
    - {name: http, port: 10251, targetPort: http}
---
# Any replica may get a call. A standby passes it on to the leader.
apiVersion: v1
kind: Service
metadata:
  name: berth-admission
  namespace: berth-system
  labels: {app.kubernetes.io/component: scheduler}
spec:
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: scheduler}
  ports:
    - {name: https, port: 443, targetPort: admission}
---
# Shipped empty for `berth controller` to fill, so that it needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata: {name: berth-scheduler-tls, namespace: berth-system}
type: Opaque
