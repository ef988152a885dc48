# A drafter in a gated or private repo. The token's account must have been granted access. First:
#   printf %s "$HF_TOKEN" | kubectl create secret generic hugging-face --from-file=token=/dev/stdin
# Only the Jobs that read the hub get the token: not the operator, and not the engine.
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-gated}
spec:
  target: {uri: hf://Qwen/Qwen3.6-27B}
  drafter: {uri: hf://my-org/Qwen3.6-27B-DFlash}
  engine: {reasoningParser: qwen3, toolCallParser: qwen3_coder}
  hfTokenSecretRef: {name: hugging-face, key: token}
