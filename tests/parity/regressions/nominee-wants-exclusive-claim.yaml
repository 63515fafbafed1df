# A ReadWriteOncePod claim that no placed pod holds is free, even if a nominated pod wants it.
profiles:
- schedulerName: berth
---
apiVersion: v1
kind: Node
metadata: {name: only}
status:
  allocatable: {pods: '110'}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  accessModes: [ReadWriteOncePod]
  capacity: {storage: 1Gi}
  csi: {driver: example.com, volumeHandle: '1'}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  annotations: {pv.kubernetes.io/bind-completed: 'yes'}
spec:
  accessModes: [ReadWriteOncePod]
  volumeName: disk
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: a-newcomer}
spec:
  schedulerName: berth
  containers:
  - {name: main, image: 'example.com/app:1'}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
---
apiVersion: v1
kind: Pod
metadata: {name: nominee}
spec:
  schedulerName: berth
  containers:
  - {name: main, image: 'example.com/app:1'}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
status: {nominatedNodeName: only}
