apiVersion: v1
kind: Service
metadata:
  name: berth-webhook
  namespace: berth-system
  labels: {app.kubernetes.io/component: webhook}
spec:
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: webhook}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: http, port: 10252, targetPort: http}
---
# Shipped empty for `berth controller` to fill, so that it needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata: {name: berth-webhook-tls, namespace: berth-system}
type: Opaque
