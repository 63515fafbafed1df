apiVersion: v1
kind: ServiceAccount
metadata: {name: berth-controller, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-controller}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [berth, berth-scheduler]
    verbs: [get, update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [berth-scheduler]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [update]
  # The scheduler's Lease has the names that it serves, and so says which groups are Berth's.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: berth-controller, namespace: berth-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-scheduler-tls, berth-tokens, berth-webhook-tls]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-controller}
subjects:
  - {kind: ServiceAccount, name: berth-controller, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: berth-controller, namespace: berth-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-controller}
subjects:
  - {kind: ServiceAccount, name: berth-controller, namespace: berth-system}
