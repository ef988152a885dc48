"""The steps of docs/how-to/moving-in.md, for any engine's image."""

import json
import shutil
import subprocess

import yaml

from dflash_operator.api import names
from testbed.harness.platform import DFLASHCTL
from testbed.local_cluster.polling import eventually

API_KEY = "the-clients-key"

_BY_HAND = """
apiVersion: apps/v1
kind: Deployment
metadata: {{name: vllm}}
spec:
  selector:
    matchLabels: {{app: vllm}}
  template:
    metadata:
      labels: {{app: vllm, team: search}}
    spec:
      enableServiceLinks: false
      tolerations: [{{key: nvidia.com/gpu, operator: Exists}}]
      containers:
        - name: vllm
          image: {image}
          command: [vllm, serve, /models/target, --host=0.0.0.0, --port=8000, --served-model-name, old-name]
          args: {arguments}
          env: [{{name: VLLM_API_KEY, value: {key}}}]
          resources:
            limits: {{nvidia.com/gpu: 2}}
          readinessProbe:
            httpGet: {{path: /health, port: 8000}}
          volumeMounts: [{{name: models, mountPath: /models}}]
      volumes:
        - name: models
          persistentVolumeClaim: {{claimName: weights}}
---
apiVersion: v1
kind: Service
metadata: {{name: vllm}}
spec:
  selector: {{app: vllm}}
  ports: [{{port: 80, targetPort: 8000}}]
"""


def start_by_hand(new, image, target, drafter, tokens, arguments=()):
    """Start a Deployment with its models on a claim, in the namespace of the resource `new`. Return its pod's URL."""
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = f"/api/v1/namespaces/{new.namespace}/persistentvolumeclaims"
    new.cluster.api.post(claims, {"metadata": {"name": "weights"}, "spec": claim})
    for role, folder in (("target", target), ("drafter", drafter)):
        shutil.copytree(folder, new.cluster.claim_folder(new.namespace, "weights") / role)
    config = {"method": "dflash", "model": "/models/drafter", "num_speculative_tokens": tokens}
    arguments = json.dumps(["--speculative-config", json.dumps(config), *map(str, arguments)])
    new.kubectl("apply", "-f", "-", input=_BY_HAND.format(image=image, arguments=arguments, key=API_KEY))
    return eventually(lambda: new.cluster.endpoints(new.namespace, "vllm"), new.timeout)[0]


def import_running(new, kinds="deployment,service"):
    """Import what the API server returns, with its defaults and the annotation that repeats the key."""
    running = new.kubectl("get", kinds, "-o", "yaml").stdout
    command = [DFLASHCTL, "import", "-f", "-", "--name", new.name]
    done = subprocess.run(command, input=running, text=True, capture_output=True, check=True)
    print(done.stdout, done.stderr)
    assert API_KEY in running
    assert API_KEY not in done.stdout + done.stderr
    return yaml.safe_load(done.stdout)


def hand_over(new, manifest):
    """Prepare the resource, give it the GPUs, and repoint the old Service. Return the URL that it then leads to."""
    old = new.cluster.endpoints(new.namespace, "vllm")
    new.kubectl("create", "secret", "generic", f"{new.name}-secrets", f"--from-literal=VLLM_API_KEY={API_KEY}")
    new.kubectl("apply", "-f", "-", input=json.dumps(manifest | {"spec": manifest["spec"] | {"replicas": 0}}))
    assert _watch(new) == "ScaledToZero"
    assert new.cluster.endpoints(new.namespace, "vllm") == old

    new.kubectl("scale", "dfd", new.name, "--replicas=1")
    new.kubectl("scale", "deployment", "vllm", "--replicas=0")
    assert _watch(new) == "Serving"
    assert new.cluster.endpoints(new.namespace, "vllm") == []

    selector = {names.DEPLOYMENT_LABEL: new.name, names.SERVING_LABEL: "true"}
    changes = {"/spec/selector": selector, "/spec/ports/0/targetPort": "http"}
    patch = [{"op": "replace", "path": path, "value": value} for path, value in changes.items()]
    new.kubectl("patch", "service", "vllm", "--type=json", "-p", json.dumps(patch))
    [url] = new.cluster.endpoints(new.namespace, "vllm")
    return url


def _watch(new):
    where = (f"--kubeconfig={new.cluster.kubeconfig}", f"--namespace={new.namespace}")
    subprocess.run([DFLASHCTL, "status", new.name, "--watch", f"--timeout={new.timeout}s", *where], check=True)
    return new.status["phase"]
