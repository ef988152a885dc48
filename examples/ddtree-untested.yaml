# UNTESTED. No released engine has DDTree, and this manifest has never been run. It shows how to declare an image
# that you have patched for it; docs/engines.md says what the patch must do.
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-ddtree}
spec:
  target: {uri: hf://Qwen/Qwen3.6-27B}
  drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash}
  engine:
    name: sglang
    image: registry.example.com/sglang:v1.0.1-ddtree
    maxModelLen: 131072
    reasoningParser: qwen3
    toolCallParser: qwen3_coder
  speculation:
    # Becomes --speculative-ddtree-budget=32.
    extraOptions: {ddtree_budget: 32}
  # A tree makes each pass longer, so require the trial to show a speed-up.
  trial: {minSpeedup: 1}
