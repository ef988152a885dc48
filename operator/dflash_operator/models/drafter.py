"""What a drafter's config says, read in the order in which the engines read it."""

from collections.abc import Mapping

from dflash_operator.api.model import Json
from dflash_operator.methods.base import DrafterKind as DrafterKind
from dflash_operator.methods.base import Signs
from dflash_operator.methods.registry import design_of, design_of_weights, method_named, method_of
from dflash_operator.models.body import FULL, SLIDING, Body, Expected
from dflash_operator.models.config import Config
from dflash_operator.models.documents import merge_patch
from dflash_operator.models.folder import cached_repo_id
from dflash_operator.models.repo import CONFIG, Repo
from dflash_operator.models.safetensors import Tensor

# The defaults that the config classes of the transformers library fill in.
_SHARED_DEFAULTS = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32}
_BODY_DEFAULTS: Mapping[str, Mapping[str, int]] = {
    "llama": _SHARED_DEFAULTS | {"intermediate_size": 11008, "vocab_size": 32000, "max_position_embeddings": 2048},
    "qwen3": _SHARED_DEFAULTS
    | {
        "intermediate_size": 22016,
        "vocab_size": 151936,
        "max_position_embeddings": 32768,
        "num_key_value_heads": 32,
        "head_dim": 128,
    },
}

TARGET_WIDTH_KEYS = ("target_hidden_size", "backbone_hidden_size")
_BODY_SECTIONS = ("transformer_layer_config", "text_config")
_OTHER_NAMES = {"midlayer.": "layers.0.", "encoder.fc.": "fc.", "encoder.output_norm_enc.": "hidden_norm."}


class DrafterModel:
    def __init__(self, repo: Repo, overrides: Json | None = None) -> None:
        self.repo = repo
        self.overrides = overrides or {}
        is_unreadable = repo.config is None and CONFIG in repo.damage
        self.has_config = (repo.config is not None or bool(overrides)) and not is_unreadable
        self.config = config = Config(merge_patch(repo.config, self.overrides))
        self.is_speculators = config.key("speculators_model_type") is not None
        self.prefix = prefix = next((f"{key}." for key in _BODY_SECTIONS if config.has_section(key)), "")
        self.model_type = config.text(f"{prefix}model_type")
        # The speculators format does not pass through those classes.
        self.config_class = None if self.is_speculators else self.model_type
        self.defaults = _BODY_DEFAULTS.get(self.config_class or "", {})
        self.body = Body(config, prefix, self.defaults)
        self.tensors = None if repo.tensors is None else {usual_name(n): t for n, t in repo.tensors.items()}

        self.architecture = next(iter(config.texts("architectures") or ()), None)
        self.declared_as = config.text("speculators_model_type") or self.architecture or ""
        self.signs = Signs(self.declared_as, self.model_type, config, self.tensors)
        self.design, self.design_of_weights = design_of(self.signs), design_of_weights(self.tensors or ())
        self.kind: DrafterKind | None = self.design.kind if self.design else None
        """None for an architecture whose tensors we do not know."""
        self.kind_of_weights = self.design_of_weights.kind if self.design_of_weights else None
        self.method = method_of(self.signs)
        """None for an architecture that we do not know at all."""
        self.drafts_blocks = method_named(self.method).drafts_blocks

        self.layer_ids_key, self.layer_id_offset = self._where_layer_ids_are()
        self.layer_ids = config.wholes(self.layer_ids_key) or None
        """The ids as the config has them. Subtract `layer_id_offset` to get the layer whose output is used."""
        self.mask_key = config.key(*self.keys_of("mask_token_id")) or self.keys_of("mask_token_id")[0]
        self.mask_token_id = config.whole(self.mask_key, least=0)
        anchor = config.flag(*self.keys_of("sample_from_anchor"))
        usual_anchor = method_named(self.method).samples_from_anchor and not self.is_speculators
        self.samples_from_anchor = usual_anchor if anchor is None else anchor
        self.block_size = config.whole(*self.keys_of("block_size"), least=1 if self.samples_from_anchor else 2)
        self.target_layers = config.whole(*self.keys_of("num_target_layers"))
        self.target_hidden_size = config.whole(*TARGET_WIDTH_KEYS) or self.body.hidden_size
        self.draft_vocab_size = config.whole("draft_vocab_size") or self.body.vocab_size
        self.is_quantized = config.key("quantization_config", f"{prefix}quantization_config") is not None

        self.window_key = config.key("dflash_config.swa_window_size") or f"{prefix}sliding_window"
        self.window = config.whole(self.window_key, least=0)
        self.uses_window = bool(config.flag(f"{prefix}use_sliding_window"))
        self.layer_types = self._layer_types()
        self.rope_theta = config.number(*self.rope_keys("rope_theta"))
        self.partial_rotary_factor = config.number(*self.rope_keys("partial_rotary_factor"))
        self.conv_taps = config.whole(*self.keys_of("conv_kernel_size"), least=0)
        self.conv_group_size = config.whole(*self.keys_of("conv_group_size"), least=0)
        self.selector_rank = config.whole(*self.keys_of("selector_rank"), least=0)

        verifier = config.text("speculators_config.verifier.name_or_path")
        self.base_models = (cached_repo_id(verifier) or verifier,) if verifier else repo.base_models
        self.base_architectures = config.texts("speculators_config.verifier.architectures") or ()
        config.has_section("dflash_config")
        config.number(f"{prefix}rms_norm_eps")

    def keys_of(self, name: str) -> tuple[str, ...]:
        return (name,) if self.is_speculators else (f"dflash_config.{name}", name)

    def spelt(self, name: str) -> str:
        """Convert a tensor's usual name to the name that this repo uses."""
        for other, usual in _OTHER_NAMES.items():
            if name.startswith(usual) and any(found.startswith(other) for found in self.repo.tensors or ()):
                return other + name.removeprefix(usual)
        return name

    def rope_keys(self, name: str) -> tuple[str, ...]:
        return tuple(f"{self.prefix}{section}{name}" for section in ("rope_parameters.", "rope_scaling.", ""))

    @property
    def is_known(self) -> bool:
        return self.kind is not None

    @property
    def max_tokens(self) -> int | None:
        """The most tokens in one draft. A block's first slot normally holds the last verified token."""
        return self.block_size and self.block_size - (0 if self.samples_from_anchor else 1)

    @property
    def has_sliding_layers(self) -> bool:
        return SLIDING in self.layer_types

    @property
    def captures(self) -> int | None:
        """How many hidden states of the target the engine will pass."""
        if self.layer_ids:
            return len(self.layer_ids)
        usual = self.design.usual_captures if self.design else None
        return usual and (self.config.whole("num_aux_hidden_states") or usual)

    @property
    def captures_in_weights(self) -> int | None:
        """How many hidden states of the target the weights take."""
        match (self.tensors or {}).get("fc.weight"):
            case Tensor(shape=(rows, columns), dtype=dtype) if rows and dtype.startswith(("BF", "F")):
                captures, rest = divmod(columns, self.config.whole("target_hidden_size") or rows)
                return None if rest else captures
        return None

    def vocabulary_tensors(self) -> dict[str, Expected]:
        body, vocabulary = self.body, self.draft_vocab_size or 0
        return {
            "embed_tokens.weight": body.embeddings(),
            "lm_head.weight": Expected((vocabulary, body.hidden_size or 0), ("draft_vocab_size", "hidden_size")),
            "d2t": Expected((vocabulary,), ("draft_vocab_size",)),
            "t2d": Expected((body.vocab_size or 0,), ("vocab_size",)),
        }

    def _where_layer_ids_are(self) -> tuple[str, int]:
        """Return the key of the layer ids and their offset: aux_ keys count the embeddings as state 0."""
        if own := method_named(self.method).layer_id_keys:
            keys = list(own)
        elif self.is_speculators:
            keys = ["aux_hidden_state_layer_ids"]
        else:
            keys = [*self.keys_of("target_layer_ids"), "eagle_aux_hidden_state_layer_ids"]
        key = self.config.key(*keys) or keys[0]
        return key, int("aux_" in key)

    def _layer_types(self) -> tuple[str, ...]:
        stated = self.body.layer_types or self._implied_layer_types()
        if self.config.flag("dflash_config.use_swa") and SLIDING not in stated:
            return (SLIDING,) * len(stated)
        return stated

    def _implied_layer_types(self) -> tuple[str, ...]:
        layers = self.body.layers or 0
        is_implied = self.config_class == "qwen3" and self.uses_window and self.window
        full = self.config.whole("max_window_layers", least=0) if is_implied else None
        return tuple(FULL if full is None or layer < full else SLIDING for layer in range(layers))


def usual_name(name: str) -> str:
    name = name.removeprefix("model.")
    other = next((other for other in _OTHER_NAMES if name.startswith(other)), None)
    return _OTHER_NAMES[other] + name.removeprefix(other) if other else name


Drafter = DrafterModel  # its name in 0.1.0
Kind = DrafterKind  # its name in 0.1.0
