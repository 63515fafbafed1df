# The highest value open to users, so that no workload preempts its own scheduler. Some providers
# keep the system classes for kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth-system
value: 1000000000
description: For Berth's own pods.
