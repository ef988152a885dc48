{{- if .Values.priorityClass.create }}
{{- $name := required "priorityClass.name is empty: name the class, or set priorityClass.create to false" .Values.priorityClass.name }}
{{- range $step, $suffix := list "" "-cutover" }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ print $name $suffix | quote }}
  labels: {{- include "dflash-operator.labels" $ | nindent 4 }}
  annotations:
    # The engines' ReplicaSets name it, and could make no pod without it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
value: {{ add (int $.Values.priorityClass.value) $step | min 1000000000 }}
preemptionPolicy: Never
description: {{ $suffix | empty | ternary "Engines and Jobs of dflash-operator." "Engines that wait for the GPUs of a pod that they replace." }}
{{- end }}
{{- end }}
