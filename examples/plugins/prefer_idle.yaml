apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - pluginConfig:
      - name: PreferIdle
        args:
          url: http://prometheus.monitoring:9090
