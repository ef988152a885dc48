"""The operator on the real control plane with real vLLM on the CPU, and a local hub that holds the demo's models."""

import contextlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from testbed.harness.deployment import Deployment
from testbed.harness.platform import Operator, platform
from testbed.local_cluster import Image, LocalCluster
from testbed.real_engine.install import CPU_ARGUMENTS, GREEDY_DEFAULT, MAX_MODEL_LEN, MAX_NUM_SEQS, ensure_vllm
from testbed.real_engine.models import TARGET_REPO, DemoModels, ensure_models
from testbed.standins.hub import Hub
from testbed.standins.repos import changed

DRAFTER_REPO = "demo/SmolLM2-135M-DFlash"
BARE_REPO = "demo/SmolLM2-135M-DFlash-weights"
NODE = "a6000-pair"
VLLM_IMAGE = "vllm-cpu:v0.32.0"

# A first rollout starts and tries up to three engines in turn, and each takes 6 minutes on a busy machine.
_LONGEST_WAIT_SECONDS = 1500


@dataclass
class RealPlatform:
    cluster: LocalCluster
    operator: Operator
    models: DemoModels
    deployment: Deployment

    def spec(self, **changes):
        # The pod takes the node's two "GPUs" as on the real hardware, but the CPU runs the model whole.
        engine = {
            "tensorParallelSize": 1,
            "maxModelLen": MAX_MODEL_LEN,
            "maxNumSeqs": MAX_NUM_SEQS,
            "extraArgs": [*CPU_ARGUMENTS, GREEDY_DEFAULT],
        }
        sound = {
            "target": {"uri": f"hf://{TARGET_REPO}"},
            "drafter": {"uri": f"hf://{DRAFTER_REPO}"},
            "trial": {
                "promptsConfigMapRef": {"name": "trial", "key": "prompts"},
                "maxTokens": self.models.reply_tokens,
            },
            "rollout": {"strategy": "Replace"},
            "guard": {"confirmation": "0s"},
            "engine": engine,
        }
        return changed(sound, changes)

    @property
    def guessed_drafter(self):
        """The bare weights, with a config written from the sound one's shapes and a guess at the rest."""
        config = json.loads((self.models.drafter / "config.json").read_text())
        return {"uri": f"hf://{BARE_REPO}", "configOverrides": changed(config, self.models.guessed_overrides)}


@contextlib.contextmanager
def real_platform(say=lambda message: None, gpus=2, **settings):
    vllm, models = ensure_vllm(say), ensure_models(say)
    images = {VLLM_IMAGE: Image({"vllm": [str(vllm.executable)]}, vllm.environment)}
    with tempfile.TemporaryDirectory() as bare, Hub() as hub:
        # A link, which leaves nothing large behind if we are killed.
        Path(bare, "model.safetensors").symlink_to(models.drafter / "model.safetensors")
        for repo, folder in ((TARGET_REPO, models.target), (DRAFTER_REPO, models.drafter), (BARE_REPO, bare)):
            hub.publish(repo, folder)
        with platform(hub, images, say, engineImages={"vllm": VLLM_IMAGE}, **settings) as (cluster, operator):
            cluster.add_node(NODE, gpus=gpus)
            prompts = {"metadata": {"name": "trial"}, "data": {"prompts": "\n".join(models.prompts)}}
            cluster.api.post("/api/v1/namespaces/default/configmaps", prompts)
            yield RealPlatform(cluster, operator, models, Deployment(cluster, "default", "smol", _LONGEST_WAIT_SECONDS))
