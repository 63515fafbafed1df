{{/*
The chart has no copy of Berth's objects. It reads those of deploy/ through the links in manifests/.
A template can return only text, so these return JSON. Each takes a list that starts with $.
*/}}

{{/* The objects of one file, moved to the release's namespace. */}}
{{- define "berth.file" -}}
  {{- $ := first . -}}
  {{- $path := printf "manifests/%s" (last .) -}}
  {{- $text := $.Files.Get $path | required (printf "%s is missing: the chart needs its symbolic links" $path) -}}
  {{- $objects := list -}}
  {{- range regexSplit "(?m)^---\\s*$" $text -1 -}}
    {{- $object := fromYaml . -}}
    {{- with $object.Error }}{{ fail (printf "%s: %s" $path .) }}{{ end -}}
    {{- /* The PriorityClass has the namespace's name, and keeps it. */ -}}
    {{- if ne $object.kind "PriorityClass" -}}
      {{- $object = toJson $object | replace "\"berth-system\"" (toJson $.Release.Namespace) | fromJson -}}
    {{- end -}}
    {{- $_ := merge $object.metadata (dict "labels" (dict "app.kubernetes.io/name" "berth")) -}}
    {{- $objects = append $objects $object -}}
  {{- end -}}
  {{- toJson $objects -}}
{{- end -}}

{{/* The objects of the files that one folder's kustomization lists. */}}
{{- define "berth.folder" -}}
  {{- $ := first . -}}
  {{- $folder := last . -}}
  {{- $path := printf "manifests/%s/kustomization.yaml" $folder -}}
  {{- $text := $.Files.Get $path | required (printf "%s is missing: the chart needs its symbolic links" $path) -}}
  {{- $objects := list -}}
  {{- range (fromYaml $text).resources -}}
    {{- $objects = concat $objects (include "berth.file" (list $ (printf "%s/%s" $folder .)) | fromJsonArray) -}}
  {{- end -}}
  {{- toJson $objects -}}
{{- end -}}

{{/* Not JSON but the chart's output: a list of objects as YAML documents. */}}
{{- define "berth.documents" -}}
{{- range . }}
---
{{ toYaml . }}
{{- end }}
{{- end -}}
