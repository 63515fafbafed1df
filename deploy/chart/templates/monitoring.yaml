{{- if .Values.monitoring.enabled -}}
  {{- $objects := list -}}
  {{- range include "berth.folder" (list $ "monitoring") | fromJsonArray -}}
    {{- /* The alerts about a part that is not scraped would fire for ever. */ -}}
    {{- if and (eq .kind "PrometheusRule") $.Values.staticPod -}}
      {{- $groups := list -}}
      {{- range .spec.groups }}{{ if ne .name "berth-scheduler" }}{{ $groups = append $groups . }}{{ end }}{{ end -}}
      {{- $_ := set .spec "groups" $groups -}}
    {{- end -}}
    {{- if or (not $.Values.shadow) (eq .kind "ServiceMonitor") }}{{ $objects = append $objects . }}{{ end -}}
  {{- end -}}
  {{- if not .Values.shadow -}}
    {{- $labels := dict "app.kubernetes.io/name" "berth" "grafana_dashboard" "1" -}}
    {{- $data := dict "berth.json" (.Files.Get "manifests/monitoring/dashboard.json") -}}
    {{- $metadata := dict "name" "berth-dashboard" "labels" $labels -}}
    {{- $objects = append $objects (dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" $metadata "data" $data) -}}
  {{- end -}}
  {{- range $object := $objects -}}
    {{- $_ := set .metadata "namespace" $.Release.Namespace -}}
    {{- range $key, $value := $.Values.monitoring.labels }}{{ $_ = set $object.metadata.labels $key $value }}{{ end -}}
  {{- end -}}
  {{- include "berth.documents" $objects -}}
{{- end -}}
