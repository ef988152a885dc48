# GPUs from NVIDIA's DRA driver, on Kubernetes 1.34 or later. docs/platforms.md says what has run.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-gpus}
spec:
  spec:
    devices:
      requests:
        - {name: gpus, exactly: {deviceClassName: gpu.nvidia.com, count: 2}}
---
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-dra}
spec:
  target: {uri: hf://Qwen/Qwen3.6-27B}
  drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash}
  engine: {reasoningParser: qwen3, toolCallParser: qwen3_coder}
  gpu: {resourceClaimTemplateName: two-gpus, count: 2}
