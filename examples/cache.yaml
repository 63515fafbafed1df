# Three replicas, no two on one node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 3
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      schedulerName: berth
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: cache}
      containers:
        - name: cache
          image: redis:7.4-alpine
          resources:
            requests: {cpu: 250m, memory: 256Mi}
