apiVersion: v1
kind: ServiceAccount
metadata: {name: berth-scheduler, namespace: berth-system}
---
# What it takes to judge a placement. The webhook is bound to this role too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-reader}
rules:
  - apiGroups: [""]
    resources:
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - services
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-scheduler}
rules:
  # A pod is read back after a bind whose answer was lost, and deleted when it is preempted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, delete]
  # To admit Volcano's groups, which Berth does only if it serves the name volcano.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  # What is left of a stalled gang is evicted within its disruption budgets.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Claims that wait for their first consumer.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: berth-scheduler, namespace: berth-system}
rules:
  # Not limited by name, since a configuration file may rename the Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-scheduler-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-reader}
subjects:
  - {kind: ServiceAccount, name: berth-scheduler, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-scheduler}
subjects:
  - {kind: ServiceAccount, name: berth-scheduler, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: berth-scheduler, namespace: berth-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-scheduler}
subjects:
  - {kind: ServiceAccount, name: berth-scheduler, namespace: berth-system}
