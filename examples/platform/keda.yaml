# In place of hpa.yaml: KEDA scales ../production.yaml on its queue. Remove `replicas` there, and write your namespace
# and your Prometheus here. The queries suit both engines. See docs/how-to/platform.md.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: qwen-production}
spec:
  scaleTargetRef: {apiVersion: serving.dflash.dev/v1alpha1, kind: DFlashDeployment, name: qwen-production}
  # Never 0: with no pod there is no queue, so nothing would start one again.
  minReplicaCount: 2
  maxReplicaCount: 6
  triggers:
    - type: prometheus
      name: waiting
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        # Only revisions in service count, or the requests of a trial would add a pod.
        query: >-
          sum({__name__=~"vllm:num_requests_waiting|sglang:num_queue_reqs", priority=""}
          and on (namespace, name, revision)
          dflash_revision_info{namespace="default", name="qwen-production", role=~"Serving|Outgoing"})
        # For each pod.
        threshold: "4"
        # Missing metrics are an error, and not an empty queue.
        ignoreNullValues: "false"
    # The queue is empty as soon as there are enough pods. This keeps them while they are busy: 6 of 8 maxNumSeqs.
    - type: prometheus
      name: running
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: >-
          sum({__name__=~"vllm:num_requests_running|sglang:num_running_reqs", priority=""}
          and on (namespace, name, revision)
          dflash_revision_info{namespace="default", name="qwen-production", role=~"Serving|Outgoing"})
        threshold: "6"
        ignoreNullValues: "false"
  advanced:
    horizontalPodAutoscalerConfig:
      # An engine takes minutes to start, so add one at a time, and be slow to give it up.
      behavior:
        scaleUp:
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
        scaleDown:
          stabilizationWindowSeconds: 900
