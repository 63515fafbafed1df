apiVersion: v1
kind: ServiceAccount
metadata: {name: berth-webhook, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-webhook}
rules:
  # A Scale has no template, so pinned workloads are kept in memory.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  # They add requests, selectors and tolerations that a template does not show.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: berth-webhook, namespace: berth-system}
rules:
  # The scheduler publishes the hash of its policy on its Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-webhook-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-reader}
subjects:
  - {kind: ServiceAccount, name: berth-webhook, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-webhook}
subjects:
  - {kind: ServiceAccount, name: berth-webhook, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: berth-webhook, namespace: berth-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-webhook}
subjects:
  - {kind: ServiceAccount, name: berth-webhook, namespace: berth-system}
