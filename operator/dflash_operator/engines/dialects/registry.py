"""Dialects by the name that a spec gives their engine."""

from dflash_operator.engines.dialects import sglang, vllm
from dflash_operator.engines.dialects.base import Dialect

DIALECTS: dict[str, Dialect] = {"vllm": vllm.DIALECT, "sglang": sglang.DIALECT}
