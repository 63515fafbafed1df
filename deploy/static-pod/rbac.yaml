# The static pod has kube-scheduler's credentials. They cover its Lease, but not all that Berth reads
# and writes, such as DaemonSets and PodGroups.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-static-pod-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-scheduler"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-static-pod}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-scheduler}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-scheduler"}
---
# The webhook compares its policy with the hash on the scheduler's Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: berth-lease-reader, namespace: kube-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: berth-lease-reader, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-lease-reader}
subjects:
  - {kind: ServiceAccount, name: berth-webhook, namespace: berth-system}
