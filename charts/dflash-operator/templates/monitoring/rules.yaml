{{- $alerts := .Values.monitoring.alerts -}}
{{- if include "dflash-operator.monitoring.wanted" (list . $alerts.enabled "PrometheusRule") }}
{{- $job := $alerts.job | default (printf "%s/%s" .Release.Namespace (include "dflash-operator.fullname" .)) -}}
{{- $texts := .Files.Get "files/alerts.yaml" | fromYaml -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "dflash-operator.monitoring.metadata" (list . "") | nindent 2 }}
spec:
  groups:
    - name: dflash-operator
      rules: {{- $none := true }}
        {{- range $name, $rule := $alerts.rules }}
        {{- if $rule.enabled }}
        {{- $none = false }}
        {{- $text := get $texts $name }}
        {{- $labels := merge (dict "severity" $rule.severity) $alerts.labels }}
        {{- $description := $text.description }}
        - alert: {{ $name }}
          {{- with $text.problem }}
          {{- $series := printf "dflash_problem{job=%q, problem=%q}" $job . }}
          # No replica reports during a change of leader, so use the last reported value.
          expr: |-
            (
              max by (namespace, name) ({{ $series }})
              or max by (namespace, name) (last_over_time({{ $series }}[3m]))
            ) == 1
          {{- /* The reason is not a label, since each new reason would restart the alert's wait. */}}
          {{- $reasons := printf "dflash_problem_reason{namespace='%%s', name='%%s', problem='%s'}" . }}
          {{- $reason := printf "{{ with printf %q $labels.namespace $labels.name | query }}{{ . | first | label \"reason\" }}{{ else }}unknown{{ end }}" $reasons }}
          {{- $description = $description | replace "RESOURCE" "{{ $labels.namespace }}/{{ $labels.name }}" | replace "REASON" $reason }}
          {{- $description = print $description " Run: kubectl dflash status -n {{ $labels.namespace }} {{ $labels.name }}" }}
          {{- else }}
          expr: {{ printf "absent(dflash_leader{job=%q} == 1)" $job | quote }}
          {{- $labels = merge $labels (dict "namespace" $.Release.Namespace) }}
          {{- end }}
          for: {{ $rule.for }}
          labels: {{- toYaml $labels | nindent 12 }}
          annotations:
            summary: {{ quote $text.summary }}
            description: {{ quote $description }}
            {{- with $alerts.runbookUrl }}
            runbook_url: {{ printf "%s#%s" . (lower $name) | quote }}
            {{- end }}
        {{- end }}
        {{- end }}
        {{- if $none }} []{{ end }}
{{- end }}
