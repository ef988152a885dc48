# Scales ../production.yaml on its queue. Remove `replicas` there, and give prometheus-adapter the rules in
# prometheus-adapter-values.yaml. See docs/how-to/platform.md.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: qwen-production}
spec:
  scaleTargetRef: {apiVersion: serving.dflash.dev/v1alpha1, kind: DFlashDeployment, name: qwen-production}
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Pods
      pods:
        metric: {name: engine_requests_waiting}
        target: {type: AverageValue, averageValue: "4"}
    # The queue is empty as soon as there are enough pods. This keeps them while they are busy: 6 of 8 maxNumSeqs.
    - type: Pods
      pods:
        metric: {name: engine_requests_running}
        target: {type: AverageValue, averageValue: "6"}
  # An engine takes minutes to start, so add one at a time, and be slow to give it up.
  behavior:
    scaleUp:
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
    scaleDown:
      stabilizationWindowSeconds: 900
