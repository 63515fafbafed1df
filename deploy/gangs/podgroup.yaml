# The PodGroup that Kubeflow, KubeRay and Spark create. It is not part of deploy/, because another
# tool may own it, and because deleting a definition deletes every object of its kind.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, singular: podgroup, shortNames: [pg, pgs]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Pods that start together. They join by the label scheduling.x-k8s.io/pod-group.
          type: object
          properties:
            spec:
              type: object
              properties:
                minMember:
                  description: No member is bound until this many can be.
                  type: integer
                  format: int32
                  minimum: 0
                minResources:
                  description: No member is bound until this much fits.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                scheduleTimeoutSeconds:
                  description: How long room is kept for a gang that is not yet complete.
                  type: integer
                  format: int32
                  minimum: 0
            status:
              type: object
              properties:
                phase:
                  description: Pending, Scheduling, Running, Finished or Failed.
                  type: string
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
                occupiedBy:
                  description: The workload that owns the members, as namespace/name.
                  type: string
                scheduleStartTime:
                  description: When the first member was created.
                  type: string
                  format: date-time
