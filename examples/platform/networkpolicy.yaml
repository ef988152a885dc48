# Limits who can reach the engines of ../production.yaml. Whoever can, can use vLLM's /invocations with no API key.
# Write your own namespaces. See docs/how-to/platform.md.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: qwen-production-engines}
spec:
  podSelector:
    matchLabels:
      serving.dflash.dev/deployment: qwen-production
      app.kubernetes.io/component: engine
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      from:
        # The operator reads the metrics. Without this, the guard is blind.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dflash-system}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dflash-operator}
        # The trial Jobs. Without this, no rollout ends.
        - podSelector:
            matchLabels:
              serving.dflash.dev/deployment: qwen-production
              app.kubernetes.io/component: trial
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
          podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
        # The Gateway's proxies.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: gateway}
        # Give this label to clients in this namespace, and to an InferencePool's endpoint picker.
        - podSelector:
            matchLabels: {qwen-client: "true"}
