"""N-gram lookup: what followed the last few tokens earlier in the request is the draft."""

from dflash_operator.methods.base import Method, Problems, Support, Use, never


def _refusals_on_vllm(use: Use) -> Problems:
    least, most = use.options["prompt_lookup_min"], use.options["prompt_lookup_max"]
    if isinstance(least, int) and isinstance(most, int) and least > most:
        yield (
            f"a prompt_lookup_min of {least} with a prompt_lookup_max of {most}",
            "Set both in speculation.extraOptions: the operator's defaults are 2 and 4.",
        )


METHOD = Method(
    name="ngram",
    usual_tokens=4,
    drafts_from_text=True,
    engines={
        # Left to itself, it drafts only after five tokens have repeated, which in a short reply is never.
        "vllm": Support(
            "ngram",
            default_options={"prompt_lookup_min": 2, "prompt_lookup_max": 4},
            refusals=_refusals_on_vllm,
            newer_runner_since=(0, 30, 0),
        ),
        "sglang": Support("NGRAM", default_options={"ngram_max_bfs_breadth": 1}, pipeline_since=never),
    },
)
