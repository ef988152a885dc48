# Three replicas on several nodes, which read one copy of the models. The default claim is ReadWriteOnce, and keeps
# every pod on one node.
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-shared}
spec:
  target: {uri: hf://Qwen/Qwen3.6-27B}
  drafter: {uri: hf://z-lab/Qwen3.6-27B-DFlash}
  engine: {reasoningParser: qwen3, toolCallParser: qwen3_coder}
  replicas: 3
  # Name one of your classes that offers ReadWriteMany. For a claim that exists, write only claimName.
  storage: {accessMode: ReadWriteMany, storageClassName: shared}
  # Wait for two spare GPUs, and never stop a healthy pod to make room.
  rollout: {strategy: Surge}
