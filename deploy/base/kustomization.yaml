apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - priority.yaml
  - ../scheduler
  - ../webhook
  - ../controller
images:
  # Name your own copy of the image here.
  - {name: berth, newName: berth, newTag: dev}
labels:
  - pairs: {app.kubernetes.io/name: berth}
    includeTemplates: true
patches:
  - path: pod-defaults.yaml
    target: {kind: Deployment}
