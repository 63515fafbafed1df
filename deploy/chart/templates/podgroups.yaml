{{- if and .Values.podGroups (not .Values.shadow) -}}
  {{- $objects := include "berth.folder" (list $ "gangs") | fromJsonArray -}}
  {{- range $objects -}}
    {{- /* Deleting a definition deletes every object of its kind. */ -}}
    {{- if eq .kind "CustomResourceDefinition" -}}
      {{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" -}}
      {{- $_ := merge .metadata (dict "annotations" $keep) -}}
    {{- end -}}
  {{- end -}}
  {{- include "berth.documents" $objects -}}
{{- end -}}
