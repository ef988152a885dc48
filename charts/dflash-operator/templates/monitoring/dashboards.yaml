{{- $dashboards := .Values.monitoring.dashboards -}}
{{- if $dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "dflash-operator.fullname" $ }}-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- merge dict $dashboards.labels (include "dflash-operator.labels" $ | fromYaml) | toYaml | nindent 4 }}
  {{- with $dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* The sidecar keeps every chart's dashboards in one folder, by this key. */}}
  dflash-{{ base $path }}: | {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
