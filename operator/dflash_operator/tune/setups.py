"""The user's setup at other token counts."""

from dataclasses import replace
from pathlib import Path

from dflash_operator.engines.base import Launch
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.verdict import judge

MOST_TOKENS = 64
USUAL_MOST_TOKENS = 8
"""For a method with no block, whose drafts may be of any length."""

_MODEL_NAME = "tuned"


def highest_asked(facts: Facts) -> int:
    return min(MOST_TOKENS, max(facts.tokens, facts.block_tokens or USUAL_MOST_TOKENS))


def highest_passing(facts: Facts, most: int) -> int:
    """Return the highest count that passes preflight. The operator would refuse a higher one."""
    return next((tokens for tokens in range(most, 1, -1) if judge(_at(facts, tokens)).ok), 1)


def launch_at(facts: Facts, target: Path, drafter: Path | None, tokens: int) -> Launch:
    return replace(
        _at(facts, tokens).launch(),
        target_path=str(target),
        drafter_path=str(drafter) if drafter and tokens else None,
        served_model_names=(_MODEL_NAME,),
    )


def _at(facts: Facts, tokens: int) -> Facts:
    setup = replace(facts.setup, method=facts.method if tokens else "none", num_speculative_tokens=tokens or None)
    setup = replace(setup, schedule=(), insists_on_drafter=True)
    return Facts(setup, facts.target.repo, facts.drafter.repo if facts.drafter else None, facts.fallback_drafter)
