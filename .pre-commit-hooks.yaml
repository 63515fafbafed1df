- id: berth-lint
  name: berth lint
  description: Warn about spec.nodeName in Kubernetes manifests, and what it will cause.
  entry: berth lint --skip-others
  language: python
  types_or: [yaml, json]
  # A chart's templates are not YAML until Helm has rendered them.
  exclude: (^|/)templates/
