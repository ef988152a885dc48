# Qwen3.6-27B and its drafter, on one node with two RTX A6000s.
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen}
spec:
  target: {uri: hf://Qwen/Qwen3.6-27B}
  drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash}
  # The drafter's repo is reported to be gated. docs/quickstart.md shows how to make this Secret.
  hfTokenSecretRef: {name: hugging-face, key: token}
