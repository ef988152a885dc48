"""Suffix decoding: like n-gram lookup, but also in the replies to earlier requests."""

from dflash_operator.api.engine import Ability
from dflash_operator.methods.base import Method, Support

METHOD = Method(
    name="suffix",
    usual_tokens=8,
    ability=Ability.SUFFIX,
    note="Earlier releases need the package arctic-inference, which their images lack.",
    drafts_from_text=True,
    engines={"vllm": Support("suffix", since={Ability.SUFFIX: (0, 34, 0)})},
)
