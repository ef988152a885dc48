"""The parsers that take a model's thinking and its tool calls out of a reply. Each engine has its own names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

REASONING_FLAG = "--reasoning-parser"
TOOL_CALL_FLAG = "--tool-call-parser"


class ModelFamily(Enum):
    """Models that write their thinking and their tool calls in the same way."""

    QWEN3_5 = "Qwen3.5 and its successors"
    QWEN3_CODER = "Qwen3-Coder"
    QWEN_INSTRUCT = "Qwen's Instruct models"
    QWEN3 = "Qwen3"
    DEEPSEEK_R1 = "DeepSeek-R1"
    GEMMA4 = "Gemma 4"
    GLM4_5 = "GLM-4.5 and GLM-4.6"
    GLM4_7 = "GLM-4.7"
    GPT_OSS = "gpt-oss"
    KIMI_K2 = "Kimi K2"
    KIMI_K2_THINKING = "Kimi K2 Thinking and K2.5"
    LLAMA3 = "Llama 3.1 to 3.3"
    MINIMAX_M2 = "MiniMax-M2"


@dataclass(frozen=True)
class ParserCatalog:
    """An engine's parsers of one kind. Their names are the flag's choices in the table of flags."""

    needed_by: Mapping[ModelFamily, str] = field(default_factory=dict)
    plugin_flag: str | None = None
    """The argument that loads more of them."""
