# Raw manifests that between them meet every default that bears on scheduling.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: ranged}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 10, globalDefault: true}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 500, preemptionPolicy: Never}
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: {name: sandboxed}
  handler: runsc
  overhead: {podFixed: {cpu: 250m, memory: 120Mi}}
  scheduling:
    nodeSelector: {runtime: gvisor}
    tolerations: [{key: sandbox, operator: Exists}]
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
  provisioner: example.com/disk
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: v1
  kind: LimitRange
  metadata: {name: bounds, namespace: ranged}
  spec:
    limits:
    - type: Container
      max: {cpu: 2}
      min: {cpu: 50m}
      default: {memory: 512Mi}
      defaultRequest: {memory: 256Mi}
      maxLimitRequestRatio: {memory: 4}
    - {type: Pod, max: {cpu: 4}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: &web {app: web}}
  template:
    metadata: {labels: *web}
    spec:
      nodeSelector:
        node-role.kubernetes.io/worker:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: *web}, matchLabelKeys: [pod-template-hash, absent]}
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 5
            podAffinityTerm: {topologyKey: rack, labelSelector: {}, mismatchLabelKeys: [app]}
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: *web}, matchLabelKeys: [pod-template-hash]}
      initContainers:
      - {name: proxy, image: proxy, restartPolicy: Always, resources: {limits: {cpu: 0.1}}}
      containers:
      - {name: main, image: web, resources: {requests: {cpu: 500m}, limits: {cpu: 1, memory: 1e9, example.com/gpu: 1}}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: ranged, namespace: ranged}
spec:
  selector: {matchLabels: {app: ranged}}
  template:
    metadata: {labels: {app: ranged}}
    spec:
      priorityClassName: polite
      initContainers: [{name: setup, image: setup}]
      containers:
      - {name: bare, image: a, resources: }
      - {name: limited, image: a, resources: {limits: {cpu: 1, memory: 300Mi}}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: legacy}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: legacy}}
    spec:
      runtimeClassName: sandboxed
      schedulerName: berth
      tolerations:
      - {key: sandbox, operator: Equal, value: a, effect: NoSchedule}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
      containers: [{name: main, image: a}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  ordinals: {start: 3}
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: zone, labelSelector: {}, matchLabelKeys: [apps.kubernetes.io/pod-index]}
      volumes:
      - {name: data, emptyDir: {}}
      - name: scratch
        ephemeral:
          volumeClaimTemplate:
            spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}
      containers: [{name: main, image: db}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: agent, operator: NotIn, values: ["off"]}]}]
      tolerations:
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
      containers: [{name: main, image: agent, ports: [{containerPort: 9100}, {containerPort: 53, protocol: UDP}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 5
  completions: 3
  completionMode: Indexed
  template:
    metadata: {labels: {scheduling.x-k8s.io/pod-group: train}}
    spec:
      restartPolicy: Never
      tolerations: [{operator: Exists}]
      resources: {limits: {cpu: 4, memory: 2Gi}}
      initContainers:
      - {name: side, image: a, restartPolicy: Always, resources: {requests: {cpu: 250m}}}
      - {name: fetch, image: a, resources: {requests: {cpu: 2}}}
      containers: [{name: main, image: a, resources: {requests: {cpu: 1}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: paused}
spec:
  suspend: true
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: a}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 0 29 2 *"
  jobTemplate:
    spec:
      parallelism: 2
      template: {spec: {restartPolicy: Never, containers: [{name: main, image: a}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: lone, labels: {app: lone}}
spec:
  schedulingGates: [{name: example.com/wait}]
  containers: [{name: main, image: a, ports: [{containerPort: 80, hostPort: 8080}]}]
