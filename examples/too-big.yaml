# No node of the sandbox has this much CPU, so the pod stays Pending and says why.
apiVersion: v1
kind: Pod
metadata:
  name: too-big
spec:
  schedulerName: berth
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: "12"}
