# In place of httproute.yaml: an endpoint picker chooses the pod for each request. Install a picker for this pool, with
# a Service named qwen-production-epp. See docs/how-to/platform.md.
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata: {name: qwen-production}
spec:
  selector:
    matchLabels:
      serving.dflash.dev/deployment: qwen-production
      # Without this label, the pool would send traffic to pods that have not passed their trial.
      serving.dflash.dev/serving: "true"
  # The pods' port, which is the chart's site.enginePort.
  targetPorts: [{number: 8000}]
  endpointPickerRef:
    name: qwen-production-epp
    port: {number: 9002}
    failureMode: FailOpen
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: qwen-production}
spec:
  parentRefs: [{name: public, namespace: gateway}]
  hostnames: [qwen.example.com]
  rules:
    # Never route the prefix /. vLLM's /invocations generates text and takes no API key, and other paths are open too.
    - matches:
        - path: {type: Exact, value: /v1/chat/completions}
        - path: {type: Exact, value: /v1/completions}
      backendRefs: [{group: inference.networking.k8s.io, kind: InferencePool, name: qwen-production}]
      timeouts: {request: 10m}
    # This request names no model, so there is no pod to pick.
    - matches:
        - path: {type: Exact, value: /v1/models}
      backendRefs: [{name: qwen-production, port: 8000}]
