apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-scheduler, namespace: berth-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: scheduler}
    spec:
      serviceAccountName: berth-scheduler
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/component: scheduler}
      containers:
        - name: berth
          image: berth
          args: [run, "--metrics-listen=:10251"]
          ports:
            - {name: http, containerPort: 10251}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # No limits: memory grows with the cluster, and a throttled leader renews late.
          resources:
            requests: {cpu: 200m, memory: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: berth-scheduler, namespace: berth-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: scheduler}
---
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
