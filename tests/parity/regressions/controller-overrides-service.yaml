# A ReplicationController's value for a label overrides that of a Service in default spreading.
profiles:
- schedulerName: plain
---
apiVersion: v1
kind: Service
metadata:
  name: service-2
  namespace: default
spec:
  clusterIP: None
  selector:
    revision: '2'
---
apiVersion: v1
kind: ReplicationController
metadata:
  name: cache
spec:
  template:
    metadata:
      labels:
        revision: '1'
    spec:
      containers:
      - image: example.com/app:1
        name: main
---
apiVersion: v1
kind: Node
metadata:
  labels:
    topology.kubernetes.io/zone: a
  name: n6
spec: {}
status:
  capacity:
    cpu: 3920m
    pods: '5'
---
apiVersion: v1
kind: Node
metadata:
  labels:
    topology.kubernetes.io/zone: b
  name: n7
spec: {}
status:
  capacity:
    cpu: '15.5'
    pods: '110'
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    revision: '1'
  name: placed-3
  namespace: default
spec:
  containers:
  - image: example.com/rare:9
    name: main
  nodeName: n6
status:
  startTime: '2025-01-04T10:32:00Z'
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    revision: '2'
    tier: front
  name: waiting-6
  namespace: default
  ownerReferences:
  - apiVersion: v1
    controller: true
    kind: ReplicationController
    uid: owner
    name: cache
spec:
  containers:
  - image: example.com/etl:1
    name: main
    resources: {}
  schedulerName: plain
