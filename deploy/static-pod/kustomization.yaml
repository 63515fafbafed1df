# For a cluster where Berth is the only scheduler: all of deploy/ but the scheduler's Deployment and
# what serves it, and the rights of the static pod. pod.yaml and config.yaml go on the machines.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - rbac.yaml
patches:
  # Every kind but ClusterRole, since the static pod is bound to the scheduler's roles.
  - target:
      name: berth-scheduler.*|berth-admission|berth-leader-election
      kind: Deployment|FlowSchema|PodDisruptionBudget|Role|Secret|Service.*|.*Binding|.*Configuration
    patch: |-
      $patch: delete
      kind: Any
      metadata: {name: any}
labels:
  - pairs: {app.kubernetes.io/name: berth}
