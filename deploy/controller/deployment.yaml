# One replica is enough: scheduling and admission go on without it.
apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-controller, namespace: berth-system}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: controller}
    spec:
      serviceAccountName: berth-controller
      containers:
        - name: berth
          image: berth
          args: [controller, "--health-listen=:10253"]
          ports:
            - {name: http, containerPort: 10253}
          readinessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 20m, memory: 128Mi}
