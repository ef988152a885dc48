apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashMonitor
metadata: {name: my-vllm}
spec:
  selector: {matchLabels: {app: my-vllm}}   # Your engines' pods.
  port: 8000                                # Where they serve /metrics.
