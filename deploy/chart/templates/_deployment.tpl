{{/*
Completes a Deployment in place, with what all of Berth's pods share and with the values. Takes a
list of $, the Deployment and the name of its component's values.
*/}}
{{- define "berth.complete" -}}
  {{- $ := first . -}}
  {{- $deployment := index . 1 -}}
  {{- $component := last . -}}
  {{- $values := get $.Values $component -}}
  {{- $pod := $deployment.spec.template.spec -}}
  {{- $container := first $pod.containers -}}

  {{- $shared := ($.Files.Get "manifests/base/pod-defaults.yaml" | fromYaml).spec.template.spec -}}
  {{- $sharedContainer := first $shared.containers -}}
  {{- $volumes := concat $shared.volumes ($pod.volumes | default list) -}}
  {{- $mounts := concat $sharedContainer.volumeMounts ($container.volumeMounts | default list) -}}
  {{- range $key, $value := omit $shared "containers" }}{{ $_ := set $pod $key $value }}{{ end -}}
  {{- range $key, $value := $sharedContainer }}{{ $_ := set $container $key $value }}{{ end -}}

  {{- /* The webhook predicts what the scheduler will do, so both get the same policy. */ -}}
  {{- $args := $container.args -}}
  {{- if and (ne $component "controller") (or $.Values.config $.Values.plugins) -}}
    {{- if $.Values.config }}{{ $args = append $args "--config=/etc/berth/policy/config.yaml" }}{{ end -}}
    {{- range $name, $_ := $.Values.plugins -}}
      {{- $args = append $args (printf "--plugin=/etc/berth/policy/%s.py" $name) -}}
    {{- end -}}
    {{- $mounts = append $mounts (dict "name" "policy" "mountPath" "/etc/berth/policy" "readOnly" true) -}}
    {{- $volumes = append $volumes (dict "name" "policy" "configMap" (dict "name" (include "berth.policyName" $))) -}}
  {{- end -}}

  {{- $_ := set $deployment.spec "replicas" $values.replicas -}}
  {{- $_ = set $pod "volumes" $volumes -}}
  {{- $_ = set $container "volumeMounts" $mounts -}}
  {{- $_ = set $container "args" (concat $args ($values.extraArgs | default list)) -}}
  {{- $_ = set $container "resources" ($values.resources | default dict) -}}
  {{- $_ = set $container "image" (printf "%s:%s" $.Values.image.repository $.Values.image.tag) -}}
  {{- with $.Values.image.pullPolicy }}{{ $_ = set $container "imagePullPolicy" . }}{{ end -}}
  {{- range $.Values.image.pullSecrets -}}
    {{- $_ = set $pod "imagePullSecrets" (append ($pod.imagePullSecrets | default list) (dict "name" .)) -}}
  {{- end -}}
  {{- range $key, $value := $values.nodeSelector }}{{ $_ = set $pod.nodeSelector $key $value }}{{ end -}}
  {{- with $values.tolerations }}{{ $_ = set $pod "tolerations" . }}{{ end -}}
  {{- with $values.affinity }}{{ $_ = set $pod "affinity" . }}{{ end -}}
{{- end -}}

{{/* The name carries a hash of the files, so an edit rolls the pods. */}}
{{- define "berth.policyName" -}}
berth-policy-{{ list .Values.config .Values.plugins | toJson | sha256sum | trunc 10 }}
{{- end -}}
