"""Tells a target's family. Some models share an architecture and differ only in training, so the name counts too."""

import re

from dflash_operator.engines.parsers import ModelFamily
from dflash_operator.models.target import Target

_QWEN3 = ("qwen3", "qwen3_moe", "qwen3_next")
# The first match counts: config.json's model_type, and a pattern in the repo's name.
_SIGNS = (
    (("deepseek_v3", "llama", "qwen2", "qwen3"), "deepseek-r1", ModelFamily.DEEPSEEK_R1),
    (("qwen3_5", "qwen3_5_moe"), "", ModelFamily.QWEN3_5),
    (_QWEN3, "coder", ModelFamily.QWEN3_CODER),
    (_QWEN3, "instruct", ModelFamily.QWEN_INSTRUCT),
    (_QWEN3, "", ModelFamily.QWEN3),
    (("qwen2",), "qwen2[.]5-[0-9.]+b-instruct", ModelFamily.QWEN_INSTRUCT),
    (("gemma4",), "", ModelFamily.GEMMA4),
    (("glm4_moe", "glm4_moe_lite"), "glm-4[.]7", ModelFamily.GLM4_7),
    (("glm4_moe",), "", ModelFamily.GLM4_5),
    (("gpt_oss",), "", ModelFamily.GPT_OSS),
    (("kimi_k2",), "instruct", ModelFamily.KIMI_K2),
    (("kimi_k2", "kimi_k25"), "", ModelFamily.KIMI_K2_THINKING),
    (("llama",), "llama-3[.][123]-[0-9]+b-instruct", ModelFamily.LLAMA3),
    (("minimax_m2",), "", ModelFamily.MINIMAX_M2),
)


def family_of(target: Target) -> ModelFamily | None:
    name = (target.repo.repo_id or target.repo.name).lower().rstrip("/").rpartition("/")[2]
    matches = (family for types, pattern, family in _SIGNS if target.model_type in types and re.search(pattern, name))
    return next(matches, None)
