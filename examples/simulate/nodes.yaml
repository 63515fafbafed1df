# Six nodes in three zones, for `berth simulate`. A node needs only a name and its allocatable.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-1
      labels: {kubernetes.io/hostname: node-1, topology.kubernetes.io/zone: zone-a}
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-2
      labels: {kubernetes.io/hostname: node-2, topology.kubernetes.io/zone: zone-b}
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-3
      labels: {kubernetes.io/hostname: node-3, topology.kubernetes.io/zone: zone-c}
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-4
      labels: {kubernetes.io/hostname: node-4, topology.kubernetes.io/zone: zone-a}
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-5
      labels: {kubernetes.io/hostname: node-5, topology.kubernetes.io/zone: zone-b}
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110, nvidia.com/gpu: 4}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-6
      labels: {kubernetes.io/hostname: node-6, topology.kubernetes.io/zone: zone-c}
    status:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110, nvidia.com/gpu: 4}
