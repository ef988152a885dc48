# Alertmanager's own configuration: the operator's alerts from every namespace go to Slack. Merge the inner route and
# its receiver into yours, and mount a Secret with the webhook's URL. See docs/how-to/platform.md.
route:
  receiver: others
  routes:
    - receiver: dflash-slack
      matchers: [alertname =~ "DFlash.*"]
      # One message for each problem of each resource.
      group_by: [alertname, namespace, name]
      group_wait: 30s
receivers:
  - name: others
  - name: dflash-slack
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack/url
        channel: "#inference"
        send_resolved: true
        title: "[{{ .Status | toUpper }}] {{ .CommonLabels.alertname }}: {{ .CommonAnnotations.summary }}"
        text: "{{ range .Alerts }}{{ .Annotations.description }} {{ .Annotations.runbook_url }}\n{{ end }}"
