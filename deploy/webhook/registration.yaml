# `berth controller` fills in caBundle and a secret path. The sandbox registers this same file, with
# a URL in place of the Service.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: berth
webhooks:
  - name: placement.berth-system.svc
    clientConfig:
      service: {name: berth-webhook, namespace: berth-system, port: 443}
    admissionReviewVersions: [v1]
    sideEffects: None
    # Advice must never stand between a user and the cluster.
    failurePolicy: Ignore
    timeoutSeconds: 2
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, berth-system]}
    rules:
      # Creation only: after a bind, every update of a pod carries a nodeName.
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [replicationcontrollers, replicationcontrollers/scale]
        scope: Namespaced
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          - daemonsets
          - deployments
          - deployments/scale
          - replicasets
          - replicasets/scale
          - statefulsets
          - statefulsets/scale
        scope: Namespaced
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [cronjobs, jobs]
        scope: Namespaced
    matchConditions:
      # These only copy templates that were already judged, and nobody reads their warnings. They
      # are known by user, since anyone can write an ownerReference.
      - name: not-from-a-built-in-controller
        expression: |-
          !(request.userInfo.username in [
            'system:kube-controller-manager',
            'system:serviceaccount:kube-system:cronjob-controller',
            'system:serviceaccount:kube-system:daemon-set-controller',
            'system:serviceaccount:kube-system:deployment-controller',
            'system:serviceaccount:kube-system:generic-garbage-collector',
            'system:serviceaccount:kube-system:horizontal-pod-autoscaler',
            'system:serviceaccount:kube-system:job-controller',
            'system:serviceaccount:kube-system:replicaset-controller',
            'system:serviceaccount:kube-system:replication-controller',
            'system:serviceaccount:kube-system:statefulset-controller'
          ])
      # A Scale has no template, so only the webhook can tell whether its workload is pinned. A
      # mirror pod is the kubelet's own. One expression with no list costs the API server least.
      - name: pinned-or-growing-or-one-per-node
        expression: |-
          object.?spec.template.spec.nodeName.orValue('') != '' ||
          object.?spec.jobTemplate.spec.template.spec.nodeName.orValue('') != '' ||
          object.?spec.nodeName.orValue('') != '' &&
            !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})) ||
          request.kind.kind == 'Scale' &&
            object.?spec.replicas.orValue(0) > oldObject.?spec.replicas.orValue(0) ||
          request.kind.kind == 'Deployment' && (
            object.?spec.template.spec.affinity.podAntiAffinity
              .requiredDuringSchedulingIgnoredDuringExecution.hasValue() ||
            object.spec.template.spec.?hostNetwork.orValue(false) ||
            object.spec.template.spec.containers.exists(container,
              container.?ports.orValue([]).exists(port, has(port.hostPort))))
