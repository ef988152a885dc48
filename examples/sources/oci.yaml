# Models in a registry: pushed with oras, as ModelPack artifacts, or as KServe's model images.
# The target is read with the site's pull secrets. The drafter has a Secret of its own:
#   kubectl create secret docker-registry research-registry --from-file=.dockerconfigjson=config.json
# See docs/how-to/sources.md.
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-oci}
spec:
  target: {uri: "oci://registry.example.com/models/qwen3.6-27b:v1"}
  drafter:
    uri: oci://research.example.com/drafters/qwen3.6-27b-dflash:latest
    secretRef: {name: research-registry}
    followInterval: 15m
  servedModelNames: [Qwen/Qwen3.6-27B]
  engine: {reasoningParser: qwen3, toolCallParser: qwen3_coder}
