# Qwen3.6-27B and its DFlash drafter on one node with two RTX A6000s, with the choices that minimal.yaml leaves to
# the defaults written out. Check it first, with no cluster: dflashctl check -f examples/founding-pair.yaml
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-27b}
spec:
  # A branch is resolved once. Write commits, so that Git says exactly what serves.
  target: {uri: hf://Qwen/Qwen3.6-27B, revision: main}
  drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash, revision: main}
  speculation:
    method: dflash
    numSpeculativeTokens: 15
    fallbacks: [{method: mtp}, {method: none}]
  engine:
    # Before 0.26.0, vLLM cannot mix this drafter's sliding and full layers, and preflight refuses it.
    image: vllm/vllm-openai:v0.35.0
    reasoningParser: qwen3
    toolCallParser: qwen3_coder
  gpu: {product: NVIDIA-RTX-A6000, count: 2}
  guard: {minAcceptanceLength: 1.5}
  # There are no spare GPUs to wait for, so stop the old engine as soon as the new one is checked and on disk.
  rollout: {strategy: Replace}
