"""Drafter against target"""

import re
from collections import Counter

from dflash_operator.api.reasons import METHOD_MISMATCH
from dflash_operator.api.spec import METHODS_WITH_A_DRAFTER
from dflash_operator.methods.base import OWN_DRAFTER
from dflash_operator.models.drafter import TARGET_WIDTH_KEYS, DrafterModel
from dflash_operator.models.target import Target
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import Found, drafter_rule, rule, shown, some
from dflash_operator.preflight.rules.configs import AS_TRAINED

_MOST_PADDING = 1024
_PRECISION = re.compile(r"(nv|mx)?(fp|bf|int)[0-9]+|w[0-9]+a[0-9]+|[0-9]bit|awq|gptq|bnb|dynamic|block|quantized.*")


@rule("DrafterMissing", "error")
def drafter_missing(facts: Facts) -> Found:
    """The method needs a drafter, and none is given."""
    # For mtp, MtpMissing says more.
    takes_one = facts.method in METHODS_WITH_A_DRAFTER and facts.method != "mtp"
    if takes_one and not facts.drafter and not facts.traits.is_in_target(facts.target):
        yield f"The method {facts.method} needs a drafter, and none is given.", "Name a drafter, or another method."


@drafter_rule(METHOD_MISMATCH, "error")
def method_mismatch(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter was made for another method."""
    is_mtp_missing = facts.method == "mtp" and not facts.traits.is_in_target(facts.target)
    if drafter.method and drafter.method != facts.method and not is_mtp_missing:
        yield (
            f"The drafter ({drafter.declared_as}) is for the method {drafter.method}, not {facts.method}.",
            f"Use the method {drafter.method}, or a drafter for {facts.method}.",
        )


@drafter_rule("WidthMismatch", "error")
def width_mismatch(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter takes hidden states, or borrows embeddings, of another width than the target's."""
    width, own_width = facts.target.body.hidden_size, drafter.body.hidden_size
    if not (drafter.kind and width and own_width):
        return
    if drafter.target_hidden_size != width:
        key = drafter.config.key(*TARGET_WIDTH_KEYS) or "hidden_size"
        problem = f"The drafter's {key} is {drafter.target_hidden_size}, and the target's hidden_size {width}."
        yield problem, OWN_DRAFTER
    elif own_width != width and (borrowed := _borrowed(drafter)):
        yield (
            f"The drafter's hidden_size is {own_width}, but it borrows {some(borrowed)} from the target, whose"
            f" hidden_size is {width}.",
            "Export the drafter with its own embeddings and head.",
        )


def _borrowed(drafter: DrafterModel) -> list[str]:
    if drafter.design is None or drafter.tensors is None:
        return []
    return [name for name in drafter.design.borrows if name not in drafter.tensors]


@drafter_rule("VocabularyMismatch", "error")
def vocabulary_mismatch(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter was made for another vocabulary."""
    size, own_size = facts.target.body.vocab_size, drafter.body.vocab_size
    if not (drafter.kind and size and own_size):
        return
    if own_size != size and not _differ_by_padding(facts.target, drafter):
        yield f"The drafter's vocab_size is {own_size}, and the target's {size}.", OWN_DRAFTER
    elif (drafter.draft_vocab_size or 0) > own_size:
        problem = f"The drafter's draft_vocab_size, {drafter.draft_vocab_size}, is over its vocab_size, {own_size}."
        yield problem, AS_TRAINED


@drafter_rule("VocabularyPadding", "warning")
def vocabulary_padding(facts: Facts, drafter: DrafterModel) -> Found:
    """The two vocabularies differ only in the padding past the tokenizer's last token."""
    if not facts.draft_model and _differ_by_padding(facts.target, drafter):
        yield (
            f"The drafter's vocab_size is {drafter.body.vocab_size}, and the target's {facts.target.body.vocab_size}."
            " Both cover the tokenizer, but the drafter may be for another size of the model.",
            OWN_DRAFTER,
        )


def _differ_by_padding(target: Target, drafter: DrafterModel) -> bool:
    size, own_size, tokenizer = target.body.vocab_size, drafter.body.vocab_size, target.repo.tokenizer
    if not (size and own_size and 0 < abs(size - own_size) <= _MOST_PADDING):
        return False
    return tokenizer is None or own_size >= tokenizer.size


@drafter_rule("LayerIdOutOfRange", "error")
def layer_id_out_of_range(facts: Facts, drafter: DrafterModel) -> Found:
    """A layer id is not one of the target's. The engine starts, and dies on its first request."""
    if layers := facts.target.body.layers:
        last = layers - 1 + drafter.layer_id_offset
        if outside := [id_ for id_ in drafter.layer_ids or () if not 0 <= id_ <= last]:
            yield (
                f"The drafter's {drafter.layer_ids_key} holds {shown(outside)}, but the target has {layers} layers:"
                f" ids run from 0 to {last}.",
                f"{OWN_DRAFTER} If this one was, correct the ids.",
            )


@drafter_rule("LayerIdRepeated", "error")
def layer_id_repeated(facts: Facts, drafter: DrafterModel) -> Found:
    """A layer id is given twice. The engine starts, and dies on its first request."""
    if repeated := [id_ for id_, count in Counter(drafter.layer_ids or ()).items() if count > 1]:
        problem = f"The drafter's {drafter.layer_ids_key}, {shown(drafter.layer_ids)}, repeats {shown(repeated)}."
        yield problem, AS_TRAINED


@drafter_rule("LayerIdsUnordered", "warning")
def layer_ids_unordered(facts: Facts, drafter: DrafterModel) -> Found:
    """The layer ids do not ascend, but engines pass the hidden states in the order of the layers."""
    if drafter.layer_ids and list(drafter.layer_ids) != sorted(drafter.layer_ids):
        yield (
            f"The drafter's {drafter.layer_ids_key}, {shown(drafter.layer_ids)}, is not in ascending order, which is"
            " the order that the engine will use.",
            "If it was trained in this order, reorder the columns of fc.weight; if not, sort the ids.",
        )


@drafter_rule("TargetDepthDiffers", "warning")
def target_depth_differs(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter says that its target has another number of layers."""
    layers, stated = facts.target.body.layers, drafter.target_layers
    # Some trainers write the number of captured layers there.
    if layers and stated not in (None, layers, len(drafter.layer_ids or ())):
        yield f"The drafter's num_target_layers is {stated}, but the target has {layers} layers.", OWN_DRAFTER


@drafter_rule("MaskTokenOutOfRange", "error")
def mask_token_out_of_range(facts: Facts, drafter: DrafterModel) -> Found:
    """The mask token has no row in the embeddings. The engine starts, and dies on its first request."""
    has_own = "embed_tokens.weight" in (drafter.tensors or ())
    rows = drafter.body.vocab_size if has_own else facts.target.body.vocab_size
    if rows and (drafter.mask_token_id or 0) >= rows:
        yield f"The drafter's {drafter.mask_key} is {drafter.mask_token_id}, but ids end at {rows - 1}.", AS_TRAINED


@drafter_rule("MaskTokenOrdinary", "warning")
def mask_token_ordinary(facts: Facts, drafter: DrafterModel) -> Found:
    """The mask token is a piece of ordinary text. Trainers choose a special token, or an id past the last."""
    mask, tokenizer = drafter.mask_token_id, facts.target.repo.tokenizer
    if mask is not None and tokenizer and mask < tokenizer.size and mask not in tokenizer.added:
        yield (
            f"The drafter's {drafter.mask_key}, {mask}, is an ordinary token of the target. A wrong mask token raises"
            " no error and ruins acceptance.",
            AS_TRAINED,
        )


@drafter_rule("MaskTokenUnchecked", "info")
def mask_token_unchecked(facts: Facts, drafter: DrafterModel) -> Found:
    """The target has no tokenizer.json, so the mask token was not checked."""
    if drafter.mask_token_id is not None and "tokenizer.json" not in facts.target.repo.files:
        yield (
            f"Whether {drafter.mask_key} {drafter.mask_token_id} is a special token was not checked.",
            "Add tokenizer.json to the target to have it checked.",
        )


@drafter_rule("DrafterContextShorter", "warning")
def drafter_context_shorter(facts: Facts, drafter: DrafterModel) -> Found:
    """The engine will take requests that are longer than the drafter's context."""
    if (own := drafter.body.context) and (facts.context or 0) > own:
        yield (
            f"The drafter's context (max_position_embeddings) is {own:,} tokens, but requests may have"
            f" {facts.context:,}. Past its context it drafts badly or not at all.",
            f"Set engine.maxModelLen to {own}, or expect no speed-up on longer requests.",
        )


@drafter_rule("BaseModelDiffers", "warning")
def base_model_differs(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter names another model as its base. Generations of one model often have the very same shapes."""
    if facts.draft_model:
        return
    target, fix = facts.target, f"{OWN_DRAFTER} For a fine-tune of its base, judge it by a trial."
    names = _names_of(target)
    if drafter.base_models and names and not any(_same_model(a, b) for a in drafter.base_models for b in names):
        yield f"The drafter's base model is {some(drafter.base_models)}, but the target is {names[0]}.", fix
    families, declared = _families(target.architectures), _families(drafter.base_architectures)
    if families and declared and families.isdisjoint(declared):
        trained_for, given = some(drafter.base_architectures), some(target.architectures)
        yield f"The drafter's verifier is a {trained_for}, but the target is a {given}.", fix


@drafter_rule("BaseModelUnchecked", "info")
def base_model_unchecked(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter names its base model, but the target is a folder that does not say which model it is."""
    if drafter.base_models and not facts.draft_model and not _names_of(facts.target):
        yield (
            f"The drafter's base model is {some(drafter.base_models)}; the target's files do not name their model.",
            "None needed if the target is that model.",
        )


def _families(architectures: tuple[str, ...]) -> set[str]:
    """Strip the task from each architecture, since a vision tower makes no difference to a drafter."""
    return {name.partition("For")[0] for name in architectures}


def _names_of(target: Target) -> list[str]:
    repo = target.repo
    return [name for name in (repo.repo_id, *repo.base_models) if name]


def _same_model(one: str, other: str) -> bool:
    """Whether two names mean one model, ignoring the owner and the words that copies and quantizations add."""
    first, second = (set(re.split("[-_]+", name.rstrip("/").rpartition("/")[2].lower())) for name in (one, other))
    first, second = ({word for word in words if not _PRECISION.fullmatch(word)} for words in (first, second))
    return first <= second or second <= first
