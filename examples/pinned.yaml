# nodeName goes around every scheduler. The webhook admits this with a warning.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pinned
spec:
  selector:
    matchLabels: {app: pinned}
  template:
    metadata:
      labels: {app: pinned}
    spec:
      nodeName: node-1
      containers:
        - name: main
          image: nginx:1.28-alpine
