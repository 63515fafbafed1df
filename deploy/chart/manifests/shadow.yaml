apiVersion: v1
kind: ServiceAccount
metadata: {name: berth-shadow, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-shadow}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-reader}
subjects:
  - {kind: ServiceAccount, name: berth-shadow, namespace: berth-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-shadow, namespace: berth-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: shadow}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: shadow}
    spec:
      serviceAccountName: berth-shadow
      containers:
        - name: berth
          args: [run, --shadow, "--metrics-listen=:10251"]
          ports:
            - {name: http, containerPort: 10251}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
---
# Only for finding the metrics.
apiVersion: v1
kind: Service
metadata:
  name: berth-shadow
  namespace: berth-system
  labels: {app.kubernetes.io/component: shadow}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: shadow}
  ports:
    - {name: http, port: 10251, targetPort: http}
