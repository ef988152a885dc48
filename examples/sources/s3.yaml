# Models in a bucket. Leave out the endpoint on AWS. First:
#   kubectl create secret generic model-bucket --from-env-file=bucket.env
# where bucket.env has AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL.
# See docs/how-to/sources.md, which also shows how to use a cloud role instead.
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: qwen-s3}
spec:
  target:
    uri: s3://models/Qwen3.6-27B
    secretRef: {name: model-bucket}
  drafter:
    uri: s3://models/Qwen3.6-27B-DFlash
    secretRef: {name: model-bucket}
  servedModelNames: [Qwen/Qwen3.6-27B]
  engine: {reasoningParser: qwen3, toolCallParser: qwen3_coder}
