# In place of alertmanager.yaml, for a team that uses the Prometheus operator. By default it gets only the alerts of
# its own namespace, so DFlashOperatorDown needs a copy in the operator's. First:
#   printf %s "$SLACK_WEBHOOK_URL" | kubectl create secret generic slack --from-file=url=/dev/stdin
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata: {name: dflash-slack}
spec:
  route:
    receiver: slack
    matchers: [{name: alertname, matchType: "=~", value: DFlash.*}]
    groupBy: [alertname, namespace, name]
  receivers:
    - name: slack
      slackConfigs:
        - apiURL: {name: slack, key: url}
          channel: "#inference"
          sendResolved: true
          title: "[{{ .Status | toUpper }}] {{ .CommonLabels.alertname }}: {{ .CommonAnnotations.summary }}"
          text: "{{ range .Alerts }}{{ .Annotations.description }} {{ .Annotations.runbook_url }}\n{{ end }}"
