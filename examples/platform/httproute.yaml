# Routes a Gateway to the Service of ../production.yaml. See docs/how-to/platform.md.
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
        - path: {type: Exact, value: /v1/models}
      backendRefs: [{name: qwen-production, port: 8000}]
      # A gateway's default timeout may cut a long reply short.
      timeouts: {request: 10m}
