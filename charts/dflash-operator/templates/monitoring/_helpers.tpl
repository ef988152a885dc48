{{/* Not empty if the Prometheus operator's KIND is wanted. Takes (list $ ENABLED KIND). */}}
{{- define "dflash-operator.monitoring.wanted" -}}
{{- $enabled := toString (index . 1) -}}
{{- $served := (index . 0).Capabilities.APIVersions.Has (printf "monitoring.coreos.com/v1/%s" (index . 2)) -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $served) }}true{{ end -}}
{{- end }}

{{/* The metadata of an object for the Prometheus operator. Takes (list $ SUFFIX). */}}
{{- define "dflash-operator.monitoring.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "dflash-operator.fullname" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- merge dict $root.Values.monitoring.labels (include "dflash-operator.labels" $root | fromYaml) | toYaml | nindent 2 }}
{{- end }}
