"""Engines by the name that a spec gives them."""

from dflash_operator.engines import sglang, vllm
from dflash_operator.engines.base import InferenceEngine
from dflash_operator.engines.profile import EngineProfile
from dflash_operator.engines.queries import Queries

DEFAULT_ENGINE = "vllm"
ENGINES: dict[str, InferenceEngine] = {"vllm": vllm.Vllm(), "sglang": sglang.Sglang()}
PROFILES: dict[str, EngineProfile] = {"vllm": vllm.PROFILE, "sglang": sglang.PROFILE}
QUERIES: dict[str, Queries] = {"vllm": vllm.QUERIES, "sglang": sglang.QUERIES}


def other_engine_of(image: str, engine: str) -> str | None:
    """The engine that an image is named for, if it is not this one."""
    repository = image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return None if engine in repository else next((name for name in ENGINES if name in repository), None)
