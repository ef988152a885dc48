"""The tensors that a drafter's config requires. An engine silently leaves a missing one at random values."""

from dflash_operator.models.body import Expected
from dflash_operator.models.drafter import DrafterModel


def captures(drafter: DrafterModel) -> int | None:
    return drafter.captures


def required_tensors(drafter: DrafterModel) -> dict[str, Expected]:
    """Return the tensors that must exist, or none if the config is of an unknown kind or too broken."""
    body = drafter.body
    if not (drafter.design and body.layers and body.vocab_size and body.layer_tensors()):
        return {}
    return drafter.design.tensors(drafter)


def optional_tensors(drafter: DrafterModel) -> dict[str, Expected]:
    """Return the tensors that a drafter may omit, in which case the engine uses the target's."""
    return drafter.vocabulary_tensors()
