# A gang of three workers with 4 GPUs each. nodes.yaml has room for two, so none is placed.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: train
spec:
  minMember: 3
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 3
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: train}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            limits: {cpu: 6, memory: 24Gi, nvidia.com/gpu: 4}
