"""A target and a drafter on disk, to be changed and then judged."""

import json
import shutil

from dflash_operator.models.folder import FolderSource
from dflash_operator.models.reading import read_repo
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.setup import PreflightSetup
from dflash_operator.preflight.verdict import judge
from testbed.standins import repos

DFLASH2 = {"conv_kernel_size": 2, "conv_group_size": 4, "selector_rank": 3, "selector_top_k": 2}
MIXED = {"layer_types": ["sliding_attention", "full_attention"], "use_sliding_window": True, "sliding_window": 64}
HYBRID = {
    "full_attention_interval": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 64,
    "linear_value_head_dim": 64,
    "linear_conv_kernel_dim": 4,
    "mtp_num_hidden_layers": 1,
}
WIDTH = repos.TARGET_CONFIG["hidden_size"]
NOT_IN_EAGLE = ("q_norm.weight", "k_norm.weight", "input_layernorm.weight")
ASSISTANT = {
    "model_type": "gemma4_text",
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "global_head_dim": 8,
    "rope_theta": None,
    "rope_parameters": {"full_attention": {"rope_theta": 1e6, "partial_rotary_factor": 0.25}},
}


class Pair:
    """Each change returns the pair, so that a case is one expression."""

    def __init__(self, root):
        self.root = root
        self.shapes, self.setup = {}, {"release": (0, 35, 0), "gpu_product": "NVIDIA-RTX-A6000", "gpu_count": 1}
        self.has_drafter, self.target_name = True, None
        self.target().drafter()

    def target(self, *, hybrid=False, **changes):
        config = repos.changed(repos.TARGET_CONFIG, changes)
        shapes = repos.target_shapes(config)
        if hybrid:
            shapes = {name.replace("model.", "model.language_model."): shape for name, shape in shapes.items()}
            shapes |= repos.layer_shapes("mtp.layers.0", config) | {"mtp.fc.weight": (1,), "model.visual.w": (1,)}
            text = repos.changed(config | HYBRID, {"architectures": None, "model_type": "qwen3_5_text"})
            config = {
                "architectures": ["Qwen3_5ForConditionalGeneration"],
                "model_type": "qwen3_5",
                "text_config": text,
            }
        self._write("target", config, shapes)
        repos.write_tokenizer(self.root / "target")
        return self

    def drafter(self, kind="dflash", *, speculators=False, **changes):
        """As it was trained: config and weights agree."""
        config = repos.changed(repos.DRAFTER_CONFIG, changes)
        ids = config["dflash_config"]["target_layer_ids"]
        shapes = _eagle3_shapes(config) if kind == "eagle3" else repos.dflash_shapes(config, len(ids))
        if kind == "dflash2":
            config = repos.changed(config, {"architectures": ["DFlash2DraftModel"], "dflash_config": DFLASH2})
            shapes |= _dflash2_shapes(config)
        if reduced := config.get("draft_vocab_size"):
            shapes |= {"lm_head.weight": (reduced, config["hidden_size"]), "d2t": (reduced,)}
        if kind == "eagle3":
            gone = dict.fromkeys(("dflash_config", "block_size", "layer_types"))
            named = {"architectures": ["LlamaForCausalLMEagle3"], "model_type": "llama", "num_hidden_layers": 1}
            config = repos.changed(config, gone | named)
        return self._write("drafter", _as_speculators(kind, config) if speculators else config, shapes)

    def dspark(self, *, rank=2, speculators=False, **changes):
        self.drafter(**changes)
        config, shapes = json.loads((self.root / "drafter/config.json").read_text()), self.shapes["drafter"]
        head = {"markov_rank": rank, "markov_head_type": "vanilla"}
        if rank:
            shapes["markov_head.markov_w1.weight"] = (config["vocab_size"], rank)
            shapes["markov_head.markov_w2.weight"] = (config.get("draft_vocab_size", config["vocab_size"]), rank)
        if speculators:
            config = _as_speculators("dspark", config) | {"architectures": ["DSparkDraftModel"]}
        else:
            config |= config.pop("dflash_config") | {"architectures": ["Qwen3DSparkModel"]}
        return self._write("drafter", config | head, shapes)

    def eagle(self, **changes):
        named = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": 1}
        config = repos.changed(repos.TARGET_CONFIG, named | changes)
        layer = repos.layer_shapes("layers.0", config)
        shapes = {name: shape for name, shape in layer.items() if not name.endswith(NOT_IN_EAGLE)}
        return self._write("drafter", config, shapes | {"fc.weight": (WIDTH, 2 * WIDTH)})

    def draft_model(self, **changes):
        config = repos.changed(repos.TARGET_CONFIG, {"num_hidden_layers": 2} | changes)
        return self._write("drafter", config, repos.target_shapes(config))

    def assistant(self):
        """Gemma 4's, which is narrower than its target and has larger heads in its full layer."""
        self.says("target", model_type="gemma4", architectures=["Gemma4ForCausalLM"])
        text = repos.changed(repos.TARGET_CONFIG, ASSISTANT)
        shapes = {"model.embed_tokens.weight": (text["vocab_size"], 8), "model.norm.weight": (8,)}
        for index, head in enumerate((text["head_dim"], text["global_head_dim"])):
            layer = repos.layer_shapes(prefix := f"model.layers.{index}", text | {"head_dim": head})
            shapes |= {name: shape for name, shape in layer.items() if ".k_" not in name and ".v_" not in name}
            shapes |= {f"{prefix}.{side}_feedforward_layernorm.weight": (8,) for side in ("pre", "post")}
            shapes[f"{prefix}.layer_scalar"] = (1,)
        shapes |= {"pre_projection.weight": (8, 2 * WIDTH), "post_projection.weight": (WIDTH, 8)}
        config = {"architectures": ["Gemma4AssistantForCausalLM"], "model_type": "gemma4_assistant"}
        return self._write("drafter", config | {"backbone_hidden_size": WIDTH, "text_config": text}, shapes)

    def as_target(self):
        """The drafter's config and weights take the target's place."""
        for name in ("config.json", "model.safetensors"):
            (self.root / "drafter" / name).replace(self.root / "target" / name)
        return self.alone()

    def twice(self):
        """The target is the drafter too."""
        shutil.copytree(self.root / "target", self.root / "drafter", dirs_exist_ok=True)
        self.has_drafter = True
        return self

    def pickled(self):
        return self.remove("drafter/model.safetensors").put("drafter/pytorch_model.bin", b"PK\x03\x04")

    def as_fallback(self):
        """The drafter becomes the fallback's, and a sound one takes its place."""
        (self.root / "drafter").rename(self.root / "spare")
        return self.drafter()

    def at(self, uri):
        self.target_name = uri
        return self

    def alone(self):
        self.has_drafter = False
        return self

    def says(self, role="drafter", **changes):
        """The config alone changes."""
        path = self.root / role / "config.json"
        repos.write_json(path, repos.changed(json.loads(path.read_text()), changes))
        return self

    def dflash_says(self, **changes):
        return self.says(dflash_config=changes)

    def tensors(self, role="drafter", *, drop=(), add=None, rename=lambda name: name):
        kept = {rename(name): shape for name, shape in self.shapes[role].items() if not name.startswith(drop)}
        self.shapes[role] = kept | (add or {})
        repos.write_safetensors(self.root / role / "model.safetensors", self.shapes[role])
        return self

    def sharded(self, role="target"):
        tensors, index = list(self.shapes[role].items()), {}
        for number in range(3):
            name, shapes = f"model-{number + 1:05}-of-00003.safetensors", dict(tensors[number::3])
            repos.write_safetensors(self.root / role / name, shapes)
            index |= dict.fromkeys(shapes, name)
        repos.write_json(self.root / role / "model.safetensors.index.json", {"weight_map": index})
        return self.remove(f"{role}/model.safetensors")

    def remove(self, *paths):
        for path in paths:
            (self.root / path).unlink()
        return self

    def put(self, path, content):
        """Bytes, or a function of the bytes that are there."""
        file = self.root / path
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content(file.read_bytes()) if callable(content) else content)
        return self

    def link(self, path, destination):
        (self.remove(path).root / path).symlink_to(destination)
        return self

    def card(self, role, base_model):
        return self.put(f"{role}/README.md", f"\ufeff---\r\nbase_model:\r\n- {base_model}\r\n---\r\n# Card".encode())

    def served(self, **setup):
        self.setup |= setup
        return self

    def judge(self):
        target = read_repo(FolderSource(self.root / "target", self.target_name), with_tokenizer=True)
        drafter = read_repo(FolderSource(self.root / "drafter"), with_tokenizer=False) if self.has_drafter else None
        spare = self.root / "spare"
        spare = read_repo(FolderSource(spare), with_tokenizer=False) if spare.exists() else None
        return judge(Facts(PreflightSetup(**self.setup), target, drafter, spare))

    def complaints(self):
        return [finding for finding in self.judge().findings if finding.severity != "info"]

    def _write(self, role, config, shapes):
        self.shapes[role] = shapes
        repos.write_model(self.root / role, config, shapes)
        return self


def _eagle3_shapes(config):
    width = config["hidden_size"]
    layer = repos.layer_shapes("midlayer", config)
    shapes = {name: shape for name, shape in layer.items() if not name.endswith(("q_norm.weight", "k_norm.weight"))}
    for name in (f"midlayer.self_attn.{projection}_proj.weight" for projection in "qkv"):
        shapes[name] = (shapes[name][0], 2 * width)
    return shapes | {"midlayer.hidden_norm.weight": (width,), "norm.weight": (width,), "fc.weight": (width, 3 * width)}


def _dflash2_shapes(config):
    width, vocabulary = config["hidden_size"], config["vocab_size"]
    shapes = {f"candidate_selector.{side}_codebook": (vocabulary, 3) for side in ("predecessor", "successor")}
    for layer in range(config["num_hidden_layers"]):
        for conv in (f"layers.{layer}.attention_conv", f"layers.{layer}.mlp_conv"):
            shapes |= {f"{conv}.base_kernel": (2, 2, width), f"{conv}.kernel_projection.weight": (width, width)}
    return shapes | {"candidate_selector.hidden_projection.weight": (3, width)}


def _as_speculators(kind, config):
    body, top = dict(config), dict(config.get("dflash_config", {}))
    if "target_layer_ids" in top:
        top["aux_hidden_state_layer_ids"] = [layer + 1 for layer in top.pop("target_layer_ids")]
    top |= {key: body.pop(key) for key in ("architectures", "block_size", "draft_vocab_size") if key in body}
    body.pop("dflash_config", None)
    verifier = {"verifier": {"name_or_path": "lab/Tiny2-1M"}}
    return top | {"speculators_model_type": kind, "speculators_config": verifier, "transformer_layer_config": body}
