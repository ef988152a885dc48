"""`spec.engine`: the inference server, its image and its settings."""

from enum import Enum
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from dflash_operator.api.model import Rule, UserModel
from dflash_operator.api.owned_arguments import OWNED_ARGUMENT_RULES
from dflash_operator.api.resources import Resources
from dflash_operator.api.values import KeyRef, at_least, matching

EngineName = Literal["vllm", "sglang"]
Release = tuple[int, int, int]


class Ability(Enum):
    """A feature that only some engine versions have. The values are what `engine.abilities` takes."""

    DFLASH = "DFlash"
    DFLASH2 = "DFlash2"
    SPECULATORS_DFLASH = "SpeculatorsDFlash"
    SPECULATORS_DFLASH2 = "SpeculatorsDFlash2"
    SPECULATORS_EAGLE3 = "SpeculatorsEagle3"
    PREFIXED_TENSORS = "PrefixedTensors"
    SLIDING_LAYERS = "SlidingLayers"
    MIXED_LAYERS = "MixedLayers"
    EXACT_LAYER_IDS = "ExactLayerIds"
    LAST_LAYER_OF_QWEN3_5 = "LastLayerOfQwen35"
    REQUESTS_PAST_THE_DRAFTER = "RequestsPastTheDrafter"
    QUANTIZED_DRAFTERS = "QuantizedDrafters"
    DFLASH2_IN_FLOAT16 = "DFlash2InFloat16"
    DRAFTS_OUTSIDE_THE_BATCH = "DraftsOutsideTheBatch"
    DRAFT_COUNTERS = "DraftCounters"
    TOKENS_BY_CONCURRENCY = "TokensByConcurrency"
    DSPARK = "DSpark"
    SUFFIX = "Suffix"
    REQUESTS_PAST_EAGLE = "RequestsPastEagle"
    OTHER_DRAFTERS = "OtherDrafters"
    PIPELINED_SPECULATION = "PipelinedSpeculation"


AbilityName: TypeAlias = Literal[*(each.value for each in Ability)]  # type: ignore[valid-type]

_VERSION = matching(r"v?[0-9]+([.][0-9]+)+\S*", 'write a version such as "0.35.0"')
_Version = Annotated[str, Field(max_length=64), _VERSION]
_Argument = Annotated[str, Field(max_length=4096), *OWNED_ARGUMENT_RULES]
_Positive = Annotated[int, at_least(1, "write 1 or more, or leave the field out")]
_PARSER = matching(r"[A-Za-z0-9][-A-Za-z0-9_.]*", "write the parser's name alone, such as qwen3")
_Parser = Annotated[str, Field(max_length=64), _PARSER]


class EnvSource(UserModel):
    secret_key_ref: KeyRef | None = None
    """A key of a Secret."""
    config_map_key_ref: KeyRef | None = None
    """A key of a ConfigMap."""

    rules = (
        Rule(
            "write either secretKeyRef or configMapKeyRef",
            "has(self.secretKeyRef) != has(self.configMapKeyRef)",
            lambda source: (source.secret_key_ref is None) != (source.config_map_key_ref is None),
        ),
    )


class EnvVar(UserModel):
    name: Annotated[
        str, Field(max_length=255), matching(r"[-._a-zA-Z][-._a-zA-Z0-9]*", "write a name such as NCCL_P2P_DISABLE")
    ] = Field(examples=["NCCL_P2P_DISABLE"])
    """The variable's name."""
    value: str | None = None
    """Its value, taken literally: $(NAME) is not expanded."""
    value_from: EnvSource | None = None
    """Where to read its value."""

    rules = (
        Rule(
            "write either value or valueFrom",
            "!(has(self.value) && has(self.valueFrom))",
            lambda variable: variable.value is None or variable.value_from is None,
        ),
    )


class Engine(UserModel):
    name: EngineName | None = None
    """vllm or sglang; vllm by default."""
    image: Annotated[str, Field(max_length=512), matching(r"\S+", "write an image such as repo/name:tag")] | None = None
    """The engine's image. By default the one in the operator's engineImages setting."""
    version: _Version | None = None
    """The engine's version, if the image's tag does not give it."""
    abilities: Annotated[list[AbilityName], Field(max_length=32)] | None = None
    """Features that a patched image adds to its engine version, such as MixedLayers. Preflight skips these checks. The
    trial and the guard still apply."""
    api_key_secret_ref: KeyRef | None = None
    """The Secret with the key that clients must send."""
    max_model_len: _Positive | None = None
    """The longest request, prompt and reply together, in tokens. By default the target's own limit."""
    max_num_seqs: _Positive | None = None
    """The most requests in one batch. By default as many as fit in the engine's token budget."""
    tensor_parallel_size: _Positive | None = None
    """The number of GPUs that the model is split over; gpu.count by default."""
    reasoning_parser: _Parser | None = None
    """The engine's name for the parser that moves a model's thinking out of the reply's content, such as qwen3. Unset
    by default."""
    tool_call_parser: _Parser | None = None
    """The engine's name for the parser that reads a model's tool calls, such as qwen3_coder. On vLLM it also turns on
    automatic tool choice. Unset by default."""
    extra_args: Annotated[list[_Argument], Field(max_length=64)] | None = None
    """More arguments for the engine, taken literally. Those that the operator owns are refused."""
    env: Annotated[list[EnvVar], Field(max_length=128)] | None = None
    """More environment variables for the engine."""
    resources: Resources | None = None
    """CPU and memory of the engine's container. For one that is not set, it requests site.engineRequestsPerGpu. GPUs
    are set under gpu."""
