kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: berth
nodes:
  - role: control-plane
    image: kindest/node:v1.34.3
  - role: worker
    image: kindest/node:v1.34.3
    labels: {topology.kubernetes.io/zone: zone-a}
  - role: worker
    image: kindest/node:v1.34.3
    labels: {topology.kubernetes.io/zone: zone-b}
  - role: worker
    image: kindest/node:v1.34.3
    labels: {topology.kubernetes.io/zone: zone-c}
