# A starting point for production. docs/how-to/production.md gives the reason for each setting. First:
#   printf %s "$API_KEY" | kubectl create secret generic qwen-api --from-file=key=/dev/stdin
#   kubectl create configmap qwen-trial --from-file=prompts=my-prompts.txt
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-production}
spec:
  # Replace each `main` with the whole commit hash, which `dflashctl check -f FILE -o json` prints.
  target: {uri: hf://Qwen/Qwen3.6-27B, revision: main}
  drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash, revision: main}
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
    # Not measured: set these from what your engine uses.
    resources:
      requests: {cpu: "8", memory: 48Gi}
  gpu: {product: NVIDIA-RTX-A6000, count: 2}
  # Name one of your classes that offers ReadWriteMany, so that the replicas can run on different nodes.
  storage: {accessMode: ReadWriteMany, storageClassName: shared}
  # Try your threshold with `dflashctl replay` first.
  guard: {minAcceptanceLength: 2.5}
  trial:
    promptsConfigMapRef: {name: qwen-trial, key: prompts}
    # Reject a revision that is over 5 % slower than the one that serves.
    minSpeedup: 0.95
  # Use spare GPUs if there are any. Otherwise replace one replica at a time, while the other serves.
  rollout: {strategy: Auto}
