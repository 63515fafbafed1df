{{- if or .Values.config .Values.plugins }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.policyName" . }}
  namespace: {{ toJson .Release.Namespace }}
  labels: {app.kubernetes.io/name: berth}
{{- /* As JSON, which escapes "<": Helm deletes the words "<no value>" from all that it renders. */}}
data:
  {{- with .Values.config }}
  config.yaml: {{ toJson . }}
  {{- end }}
  {{- range $name, $source := .Values.plugins }}
  {{ $name }}.py: {{ toJson $source }}
  {{- end }}
{{- end }}
