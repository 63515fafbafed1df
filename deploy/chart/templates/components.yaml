{{- if not .Values.shadow -}}
  {{- $objects := include "berth.file" (list $ "base/priority.yaml") | fromJsonArray -}}
  {{- range $component := list "scheduler" "webhook" "controller" -}}
    {{- range include "berth.folder" (list $ $component) | fromJsonArray -}}
      {{- if eq .kind "Deployment" }}{{ include "berth.complete" (list $ . $component) }}{{ end -}}
      {{- /* The static pod is bound to the scheduler's roles. */ -}}
      {{- if or (not $.Values.staticPod) (ne $component "scheduler") (eq .kind "ClusterRole") -}}
        {{- $objects = append $objects . -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if .Values.staticPod -}}
    {{- $objects = concat $objects (include "berth.file" (list $ "static-pod/rbac.yaml") | fromJsonArray) -}}
  {{- end -}}
  {{- include "berth.documents" $objects -}}
{{- end -}}
