{{- if .Values.shadow -}}
  {{- if .Values.staticPod }}{{ fail "shadow and staticPod cannot both be true" }}{{ end -}}
  {{- $objects := include "berth.file" (list $ "shadow.yaml") | fromJsonArray -}}
  {{- range $objects -}}
    {{- if eq .kind "Deployment" -}}
      {{- include "berth.complete" (list $ . "scheduler") -}}
      {{- /* A second replica would count every bind again, and a trial must preempt nothing. */ -}}
      {{- $_ := set .spec "replicas" 1 -}}
      {{- $_ = unset .spec.template.spec "priorityClassName" -}}
    {{- end -}}
  {{- end -}}
  {{- range include "berth.file" (list $ "scheduler/rbac.yaml") | fromJsonArray -}}
    {{- if eq .metadata.name "berth-reader" }}{{ $objects = append $objects . }}{{ end -}}
  {{- end -}}
  {{- include "berth.documents" $objects -}}
{{- end -}}
