# By default a ServiceAccount's Lease renewals share a queue with its binds, and a backlog of slow
# binds can cost the leader its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: berth-leader-election}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth-scheduler, namespace: berth-system}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [berth-system]
          verbs: [get, create, update]
