"""Engines by the name that a spec gives them."""

from dflash_operator.engines.base import InferenceEngine
from dflash_operator.engines.vllm import Vllm

DEFAULT_ENGINE = "vllm"
ENGINES: dict[str, InferenceEngine] = {"vllm": Vllm()}
