apiVersion: v2
name: dflash-operator
description: A Kubernetes operator that keeps bad speculative-decoding setups out of service
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [speculative-decoding, dflash, vllm, sglang, gpu]
annotations:
  licenses: Apache-2.0
