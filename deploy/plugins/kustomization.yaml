# Berth with your own plugins and configuration, and no image rebuild:
#
#   kubectl apply -k deploy/plugins
#
# The ConfigMap's name carries a hash of these files, so an edit rolls the pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
configMapGenerator:
  - name: berth-policy
    namespace: berth-system
    files: [config.yaml, plugins.py]
patches:
  # The webhook predicts what the scheduler will do, so both get the same policy.
  - target: {kind: Deployment, name: berth-(scheduler|webhook)}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --config=/etc/berth/policy/config.yaml
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --plugin=/etc/berth/policy/plugins.py
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: policy, mountPath: /etc/berth/policy, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: policy, configMap: {name: berth-policy}}
