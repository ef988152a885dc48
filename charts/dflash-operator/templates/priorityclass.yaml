{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ required "priorityClass.name is empty: name the class, or set priorityClass.create to false" .Values.priorityClass.name | quote }}
  labels: {{- include "dflash-operator.labels" . | nindent 4 }}
  annotations:
    # The engines' ReplicaSets name it, and could make no pod without it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
value: {{ int .Values.priorityClass.value }}
preemptionPolicy: Never
description: Engines and Jobs of dflash-operator.
{{- end }}
