# A complete manifest for production. docs/how-to/production.md gives the reason for each setting, and platform/ has
# its routes, autoscalers, alerts and NetworkPolicy. First:
#   printf %s "$HF_TOKEN" | kubectl create secret generic hugging-face --from-file=token=/dev/stdin
#   printf %s "$API_KEY" | kubectl create secret generic qwen-api --from-file=key=/dev/stdin
#   kubectl create configmap qwen-trial --from-file=prompts=my-prompts.txt
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata:
  name: qwen-production
  # These reach the pods, the Service and the claim.
  labels: {team: search, app.kubernetes.io/part-of: assistant}
spec:
  # Replace each `main` with the whole commit hash, which `dflashctl check -f FILE -o json` prints.
  target: {uri: hf://Qwen/Qwen3.6-27B, revision: main}
  drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash, revision: main}
  hfTokenSecretRef: {name: hugging-face, key: token}
  servedModelNames: [qwen]
  # Leave this out if an autoscaler sets it.
  replicas: 2
  speculation:
    method: dflash
    # `dflashctl tune` finds the fastest count for your load.
    numSpeculativeTokens: 15
    fallbacks: [{method: mtp}, {method: none}]
  engine:
    image: vllm/vllm-openai:v0.35.0
    apiKeySecretRef: {name: qwen-api, key: key}
    maxModelLen: 32768
    maxNumSeqs: 8
    reasoningParser: qwen3
    toolCallParser: qwen3_coder
    # Not measured: set these from what your engine uses.
    resources:
      requests: {cpu: "8", memory: 48Gi}
  # For a mixed pool, write products: [NVIDIA-RTX-A6000, NVIDIA-L40S].
  gpu: {product: NVIDIA-RTX-A6000, count: 2}
  # Name one of your classes that offers ReadWriteMany, so that the replicas can run on different nodes.
  storage: {accessMode: ReadWriteMany, storageClassName: shared}
  # Try your threshold with `dflashctl replay` first.
  guard: {minAcceptanceLength: 2.5}
  trial:
    promptsConfigMapRef: {name: qwen-trial, key: prompts}
    # A reasoning model thinks first, so let the trial reach its answers.
    maxTokens: 1024
    # Reject a revision that is over 5 % slower than the one that serves.
    minSpeedup: 0.95
  rollout:
    # Use spare GPUs if there are any. Otherwise replace one replica at a time, while the other serves.
    strategy: Auto
    # A new revision waits for: kubectl dflash promote qwen-production
    approval: Manual
    # It is then compared with the stable one on live traffic.
    canary: {replicas: 1, duration: 15m}
  # Clients come through a Gateway, which keeps out the paths that take no API key. A LoadBalancer would expose them.
  service: {type: ClusterIP}
