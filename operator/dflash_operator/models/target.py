"""What a target's config says, and the tensors that follow from it."""

import re
from collections.abc import Mapping
from functools import cached_property

from dflash_operator.models.body import Body, Expected
from dflash_operator.models.config import Config
from dflash_operator.models.layer_kinds import layer_kinds, section_of
from dflash_operator.models.limits import MAX_LAYERS
from dflash_operator.models.repo import Repo
from dflash_operator.models.safetensors import Tensor

_DENSE = ("llama", "mistral", "qwen2", "qwen3")
_KNOWN = (*_DENSE, "qwen2_moe", "qwen3_moe", "qwen3_next", "qwen3_5", "qwen3_5_moe")
_WRAPPERS = re.compile(r"^(model[.]|language_model[.])+")
_LANGUAGE_SECTIONS = ("text_config", "llm_config", "language_config")
_MTP_DEPTH_KEYS = ("mtp_num_hidden_layers", "num_nextn_predict_layers", "num_mtp_modules")


class Target:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.config = config = Config(repo.config or {})
        prefix = next((f"{key}." for key in _LANGUAGE_SECTIONS if config.has_section(key)), "")

        def both(*keys: str) -> tuple[str, ...]:
            return tuple(level + key for level in (prefix, "") for key in keys)

        self.body = Body(config, prefix, defaults={})
        self.architectures = config.texts("architectures") or ()
        self.model_type = (config.text("model_type") or "").removesuffix("_text")
        self.is_known = self.model_type in _KNOWN
        self.dtype = config.text(*both("dtype", "torch_dtype"))
        self.is_quantized = config.key(*both("quantization_config", "compression_config")) is not None
        self.is_tied = any(config.flag(key) for key in both("tie_word_embeddings"))
        self.mtp_layers = config.whole(*both(*_MTP_DEPTH_KEYS), least=0, most=MAX_LAYERS) or 0
        self.sliding_window = config.whole(f"{prefix}sliding_window", least=0)
        self.latent_kv_rank = config.whole(f"{prefix}kv_lora_rank")
        self.scales_rope = any(config.raw(key) for key in both("rope_scaling.factor", "rope_parameters.factor"))
        self.layer_types = layer_kinds(section_of(config, self.body), self.body.layers or 0)

        self.linear_key_heads = config.whole(f"{prefix}linear_num_key_heads") or 0
        self.linear_value_heads = config.whole(f"{prefix}linear_num_value_heads") or 0
        self.linear_key_dim = config.whole(f"{prefix}linear_key_head_dim") or 0
        self.linear_value_dim = config.whole(f"{prefix}linear_value_head_dim") or 0
        self.linear_taps = config.whole(f"{prefix}linear_conv_kernel_dim") or 0
        self.state_dtype = config.text(f"{prefix}mamba_ssm_dtype")

    @cached_property
    def tensors(self) -> Mapping[str, Tensor] | None:
        """The language model's tensors, without the name prefixes that a multimodal model adds."""
        if self.repo.tensors is None:
            return None
        return {_WRAPPERS.sub("", name): t for name, t in self.repo.tensors.items()}

    def spelt(self, name: str) -> str:
        """Convert a name in `tensors` to the name that this repo uses."""
        a_layer = next(
            (found for found in self.repo.tensors or () if re.match(rf"{_WRAPPERS.pattern}layers", found)), ""
        )
        return name if name.startswith("lm_head") else a_layer.partition("layers")[0] + name

    def expected_tensors(self) -> dict[str, Expected]:
        """Return the tensors common to all known architectures. The engine itself reports other missing ones."""
        body, tensors = self.body, self.tensors
        if not (self.is_known and tensors is not None and body.hidden_size and body.vocab_size and body.layers):
            return {}
        expected = {"embed_tokens.weight": body.embeddings(), "norm.weight": body.norm()}
        if not self.is_tied:
            expected["lm_head.weight"] = body.embeddings()
        # In a dense model, what one layer has, all have.
        in_any_layer = {name.split(".", 2)[-1] for name in tensors if name.startswith("layers.")}
        each_layer = {"input_layernorm.weight": body.norm()}
        if self.model_type in _DENSE and self._has_head_dim():
            each_layer |= {name: tensor for name, tensor in body.layer_tensors().items() if name in in_any_layer}
        for layer in range(body.layers):
            expected |= {f"layers.{layer}.{name}": tensor for name, tensor in each_layer.items()}
        return expected

    def _has_head_dim(self) -> bool:
        """Whether head_dim is known. Qwen3 is the only model that does not derive it from the hidden size."""
        return self.model_type != "qwen3" or self.config.key(f"{self.body.prefix}head_dim") is not None

    def mtp_tensors(self) -> list[str]:
        """Find the MTP tensors, which have their own prefix or are numbered as layers after the last."""
        first = len(self.layer_types)
        after_the_last = tuple(f"layers.{first + depth}." for depth in range(self.mtp_layers or 1)) if first else ()
        return [n for n in self.tensors or () if "mtp" in n or "nextn" in n or n.startswith(after_the_last)]

    def loaded_tensors(self, *, with_mtp: bool) -> list[Tensor]:
        """Return the tensors that an engine loads. It skips an MTP head that it does not use, and a tied lm_head."""
        skipped = set() if with_mtp else set(self.mtp_tensors())
        if self.is_tied:
            skipped.add("lm_head.weight")
        return [tensor for name, tensor in (self.tensors or {}).items() if name not in skipped]
