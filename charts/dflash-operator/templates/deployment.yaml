{{- $name := include "dflash-operator.fullname" . -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "dflash-operator.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{- include "dflash-operator.selectorLabels" . | nindent 6 }}
  # A new pod is ready while it waits for the Lease, so the old one guards until then.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (include "dflash-operator.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The settings are read once, at the start.
        checksum/settings: {{ include "dflash-operator.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext: {{- include "dflash-operator.podSecurityContext" . | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "dflash-operator.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [dflashctl]
          args:
            - operator
            - --settings=/etc/dflash-operator/settings.yaml
            - --lease={{ .Release.Namespace }}/{{ $name }}
            {{- with .Values.leaderElection }}
            - --lease-duration={{ .leaseDuration }}
            - --lease-renew-deadline={{ .renewDeadline }}
            - --lease-retry-period={{ .retryPeriod }}
            {{- end }}
            - --pod-ips=$(POD_IPS)
            - {{ printf "--metrics-host=%s" .Values.metrics.host | quote }}
            - --metrics-port={{ int .Values.metrics.port }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- if .Values.verbose }}
            - --verbose
            {{- end }}
          env:
            - name: POD_IPS
              valueFrom: {fieldRef: {fieldPath: status.podIPs}}
          ports:
            - {name: metrics, containerPort: {{ int .Values.metrics.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/dflash-operator, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: {{ $name }}}
        - name: tmp
          emptyDir: {sizeLimit: 16Mi}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "dflash-operator.selectorLabels" . | nindent 20 }}
      {{- end }}
