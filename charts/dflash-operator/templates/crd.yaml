{{- /* A template, since Helm never upgrades what lies in a chart's crds/. */}}
{{- if .Values.crds.install }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
metadata:
  name: {{ $crd.metadata.name }}
  labels: {{- include "dflash-operator.labels" . | nindent 4 }}
  annotations:
    # Deleting the CRD would delete every DFlashDeployment, and with them the serving pods.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec: {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
