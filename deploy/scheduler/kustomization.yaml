apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - flowschema.yaml
  - deployment.yaml
  - service.yaml
  - registration.yaml
