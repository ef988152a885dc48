{{- /* Not left to the schema, whose message would quote the password. */}}
{{- if contains "@" ((.Values.site | default dict).hubEndpoint | default "") }}
{{- fail "site.hubEndpoint holds a password: give the mirror's token in each resource's hfTokenSecretRef" }}
{{- end }}
{{- if hasKey (.Values.site | default dict) "proxy" }}
{{- $proxy := .Values.site.proxy }}
{{- if contains "@" ($proxy.url | default "") }}
{{- fail "site.proxy.url holds a password: put the whole URL in a Secret, and name it in site.proxy.urlSecretRef" }}
{{- else if eq (empty $proxy.url) (empty $proxy.urlSecretRef) }}
{{- fail "site.proxy: write either url or urlSecretRef" }}
{{- else if and $proxy.url (not (regexMatch "^https?://[^/\\s]+/?$" $proxy.url)) }}
{{- fail "site.proxy.url: write the proxy as http://host:port" }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "dflash-operator.metadata" . | nindent 2 }}
data:
  settings.yaml: | {{- include "dflash-operator.settings" . | nindent 4 }}
