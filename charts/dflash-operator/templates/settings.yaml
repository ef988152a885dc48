apiVersion: v1
kind: ConfigMap
metadata: {{- include "dflash-operator.metadata" . | nindent 2 }}
data:
  settings.yaml: | {{- include "dflash-operator.settings" . | nindent 4 }}
