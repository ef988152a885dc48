# Qwen3.6-27B on SGLang, drafting with its own MTP layer. SGLang has not been run: see docs/measurements.md.
# To move to vLLM with DFlash, remove `engine.name`, and replace `speculation` with:
#   drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash}
#   trial: {minSpeedup: 1}
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-sglang}
spec:
  target: {uri: hf://Qwen/Qwen3.6-27B}
  engine: {name: sglang, reasoningParser: qwen3, toolCallParser: qwen3_coder}
  speculation: {method: mtp}
