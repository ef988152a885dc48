# Qwen3.6-27B and its drafter, on one node with two RTX A6000s.
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen}
spec:
  target: {uri: hf://Qwen/Qwen3.6-27B}
  drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash}
  # Without these, the model returns its thinking as content, and makes no tool calls.
  engine: {reasoningParser: qwen3, toolCallParser: qwen3_coder}
  # The drafter's repo is reported to be gated. docs/quickstart.md shows how to make this Secret.
  hfTokenSecretRef: {name: hugging-face, key: token}
