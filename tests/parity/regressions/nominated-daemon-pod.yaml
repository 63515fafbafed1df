# The plugin that rejects the nominated node is named in the reason given for the other nodes.
profiles:
- schedulerName: berth
---
apiVersion: v1
kind: Node
metadata: {name: own}
status:
  allocatable: {cpu: '1', pods: '110'}
---
apiVersion: v1
kind: Node
metadata: {name: other}
---
apiVersion: v1
kind: Pod
metadata: {name: agent}
spec:
  schedulerName: berth
  containers:
  - {name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchFields:
          - {key: metadata.name, operator: In, values: [own]}
status: {nominatedNodeName: own}
