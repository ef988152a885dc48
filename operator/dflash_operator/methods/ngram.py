"""N-gram lookup: what followed the last few tokens earlier in the request is the draft."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dflash_operator.methods.base import (
    Method,
    Support,
    never,
)

if TYPE_CHECKING:
    pass

METHOD = Method(
    name="ngram",
    usual_tokens=4,
    drafts_from_text=True,
    engines={
        # Left to itself, it drafts only after five tokens have repeated, which in a short reply is never.
        "vllm": Support("ngram", default_options={"prompt_lookup_min": 2, "prompt_lookup_max": 4}),
        "sglang": Support("NGRAM", default_options={"ngram_max_bfs_breadth": 1}, pipeline_since=never),
    },
)
