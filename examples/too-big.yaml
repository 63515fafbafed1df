# No node of the sandbox has this much CPU, so the pod stays Pending and says why.
apiVersion: v1
kind: Pod
metadata:
  name: too-big
spec:
  schedulerName: berth
  containers:
    - name: main
      image: nginx:1.28-alpine
      resources:
        requests: {cpu: "12"}
