# The parts are listed in base/, because an overlay cannot refer to a folder that contains it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
