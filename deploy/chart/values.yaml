image:
  # Your own copy of the image.
  repository: berth
  tag: dev
  # Empty leaves it to Kubernetes.
  pullPolicy: ""
  # The names of Secrets in the release's namespace.
  pullSecrets: []

# Install only one `berth run --shadow`, which writes nothing, and its metrics.
shadow: false

# The scheduler is a static pod: install its rights, and not its Deployment.
staticPod: false

# The text of a KubeSchedulerConfiguration: --set-file config=config.yaml
config: ""

# The source of each plugin file, by module name: --set-file plugins.no_spot=no_spot.py
plugins: {}

# Install the PodGroup definition. It stays after an uninstall, since its PodGroups would go with it.
podGroups: false

monitoring:
  # A ServiceMonitor, alerts and a dashboard. Needs the Prometheus Operator's definitions.
  enabled: false
  # Any labels by which your Prometheus selects monitors and rules.
  labels: {}

# Also the shadow's, apart from replicas.
scheduler:
  replicas: 2
  resources:
    requests: {cpu: 200m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  extraArgs: []

webhook:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  extraArgs: []

controller:
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  extraArgs: []
