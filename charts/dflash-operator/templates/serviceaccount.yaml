apiVersion: v1
kind: ServiceAccount
metadata: {{- include "dflash-operator.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
