# `berth controller` fills in caBundle and a secret path. The sandbox registers this same file, with
# a URL in place of the Service.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: berth-scheduler
webhooks:
  # The leader rules on other schedulers' Bindings, so that no room is given away twice.
  - name: bindings.berth-system.svc
    clientConfig:
      service: {name: berth-admission, namespace: berth-system, port: 443}
    admissionReviewVersions: [v1]
    # A Binding that is let through holds its room from that moment.
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 1
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/binding, bindings]
        scope: Namespaced
    matchConditions:
      - name: not-from-berth
        expression: request.?options.fieldManager.orValue('') != 'berth'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: berth-scheduler
webhooks:
  # The leader takes over the new pods of the namespaces that ask for it.
  - name: schedule.berth-system.svc
    clientConfig:
      service: {name: berth-admission, namespace: berth-system, port: 443}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 1
    # A later webhook may add something that Berth cannot judge.
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchLabels: {berth/schedule: "true"}
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [berth-system]}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
