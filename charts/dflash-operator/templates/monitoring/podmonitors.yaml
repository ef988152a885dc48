{{- $monitors := .Values.monitoring.podMonitors -}}
{{- if include "dflash-operator.monitoring.wanted" (list . $monitors.enabled "PodMonitor") }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "dflash-operator.monitoring.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "dflash-operator.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $monitors.interval }}
      # So that `namespace` is the resource's, and not the operator's.
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "dflash-operator.monitoring.metadata" (list . "-engines") | nindent 2 }}
spec:
  namespaceSelector:
    {{- with .Values.namespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/managed-by: dflash-operator
      app.kubernetes.io/component: engine
  podMetricsEndpoints:
    - port: http
      interval: {{ $monitors.interval }}
      # The serving label is not copied: a promotion changes it, which would split every series in two.
      relabelings:
        # An engine takes minutes to load, and should not count as a target that is down during that time.
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_ready], regex: "true"}
        {{- range $label, $source := dict "name" "deployment" "revision" "revision" "method" "method" }}
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_serving_dflash_dev_{{ $source }}]
          targetLabel: {{ $label }}
        {{- end }}
{{- end }}
