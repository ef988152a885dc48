# The same pair with its own thresholds, tried on your prompts. First:
#   kubectl create configmap qwen-trial --from-file=prompts=my-prompts.txt
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-guarded}
spec:
  target: {uri: hf://Qwen/Qwen3.6-27B}
  drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash}
  engine:
    maxModelLen: 32768
    maxNumSeqs: 8
    reasoningParser: qwen3
    toolCallParser: qwen3_coder
    # People try this when tensor parallel hangs on two A6000s.
    env: [{name: NCCL_P2P_DISABLE, value: "1"}]
  guard: {minAcceptanceLength: 2.5, minAcceptanceRate: 0.1}
  trial:
    promptsConfigMapRef: {name: qwen-trial, key: prompts}
    minSpeedup: 0.95
