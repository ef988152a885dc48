"""Each model's config"""

import difflib
from collections.abc import Iterator

from dflash_operator.api.speculation import UNKNOWN_METHOD
from dflash_operator.methods.registry import method_named
from dflash_operator.models.body import FULL, SLIDING
from dflash_operator.models.documents import flatten
from dflash_operator.models.drafter import DrafterModel
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import Found, drafter_rule, rule, shown, some

AS_TRAINED = "Write the value that it was trained with, in its config.json or in drafter.configOverrides."

_BODY_KEYS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "vocab_size")


@rule("ConfigValueInvalid", "error")
def config_value_invalid(facts: Facts) -> Found:
    """A key of config.json has a value of the wrong type, or outside its range."""
    for role, model in facts.models():
        # An architecture that we do not know may give the same key another meaning.
        if model.is_known:
            for key, expected in model.config.invalid.items():
                yield f"The {role}'s {key} is {shown(model.config.raw(key))}.", f"Write {expected}."


@rule("TargetIsNotAModel", "error")
def target_is_not_a_model(facts: Facts) -> Found:
    """The target is itself a drafter, or its config does not say what it is."""
    repo = facts.target.repo
    if repo.config is None:
        return
    if kind := DrafterModel(repo).kind:
        yield (
            f"The target {repo.name} is a {kind.value} drafter, which cannot answer by itself.",
            "Give it as the drafter, and the model that it drafts for as the target.",
        )
    elif not facts.target.model_type and not facts.target.architectures:
        yield "The target's config.json has no model_type and no architectures.", "Use the model's own config.json."


@rule("TargetUnknown", "info")
def target_unknown(facts: Facts) -> Found:
    """The rules do not know the target's architecture. It passes, with a note of what was not checked."""
    target = facts.target
    if (target.model_type or target.architectures) and not target.is_known:
        yield (
            f"The target's architecture ({target.model_type or some(target.architectures)}) is not one that these rules"
            " know. Unchecked: its tensors against its config, and whether the engine runs it with this method.",
            "None needed if the engine lists this architecture as supported.",
        )


@drafter_rule("NotADrafter", "error")
def not_a_drafter(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter is an ordinary language model and the method is not `draft_model`, or its config alone says so."""
    problem = f"The drafter's architectures names {drafter.declared_as}, which is an ordinary language model"
    if drafter.signs.is_plain and drafter.drafts_blocks and (kind := drafter.kind_of_weights):
        yield f"{problem}.", f"Its weights are a {kind.value} drafter's: use that drafter's own config.json."
    elif facts.draft_model and not facts.traits.drafts_with_a_whole_model:
        yield (
            f"{problem}, not a drafter for {facts.method}.",
            f"Name a drafter that was trained for this target, or use the method {drafter.method}.",
        )


@drafter_rule("DrafterUnknown", "info")
def drafter_unknown(facts: Facts, drafter: DrafterModel) -> Found:
    """The rules do not know the drafter's architecture. It passes, with a note of what was not checked."""
    is_known = (facts.draft_model or drafter).is_known
    if drafter.declared_as and not is_known and facts.method != UNKNOWN_METHOD:
        yield (
            f"The drafter's architecture ({drafter.declared_as}) is unknown to these rules. Unchecked: its tensors and"
            f" widths, the keys that it needs, and whether the engine runs it as {facts.method}.",
            "Judge it by its acceptance in a trial.",
        )


@drafter_rule("DrafterKeyMissing", "error")
def drafter_key_missing(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter's config lacks a key without which the engine fails, or drafts at random."""
    config = drafter.config
    for keys, consequence in _needed_keys(drafter):
        key = config.key(*keys)
        if key is None or config.raw(key) in ([], ""):
            yield f"The drafter's config has no {keys[0]}, so {consequence}.", AS_TRAINED


def _needed_keys(drafter: DrafterModel) -> Iterator[tuple[tuple[str, ...], str]]:
    names = [] if drafter.is_speculators else ["architectures", "model_type"]
    if drafter.kind:
        names += [drafter.prefix + name for name in _BODY_KEYS if name not in drafter.defaults]
    for name in names:
        yield (name,), "the engine cannot load it"
    if design := drafter.design if drafter.declared_as else drafter.design_of_weights:
        yield from design.needed_keys(drafter)


@drafter_rule("DrafterKeyDefaulted", "warning")
def drafter_key_defaulted(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter's config lacks a key for which the engine silently takes a default, right or wrong."""
    for keys, default in _defaults(drafter) if drafter.kind else ():
        if not drafter.config.key(*keys):
            yield f"The drafter's config has no {keys[-1]}, so the engine silently takes {default}.", AS_TRAINED


def _defaults(drafter: DrafterModel) -> Iterator[tuple[tuple[str, ...], object]]:
    prefix = drafter.prefix
    for key, value in drafter.defaults.items():
        yield (prefix + key,), value
    theta_keys = (f"{prefix}rope_parameters.{FULL}.rope_theta", *drafter.rope_keys("rope_theta"))
    yield theta_keys, "its own default, which is rarely what a drafter was trained with"
    yield (f"{prefix}rms_norm_eps",), 1e-6
    if drafter.drafts_blocks:
        usual = method_named(drafter.method).usual_tokens
        yield drafter.keys_of("block_size"), f"any number of speculative tokens ({usual} by default)"
        if not drafter.has_sliding_layers:
            yield (f"{prefix}layer_types",), "full attention for every layer, also for any that was trained sliding"


@drafter_rule("DrafterKeysDisagree", "warning")
def drafter_keys_disagree(facts: Facts, drafter: DrafterModel) -> Found:
    """A key is set in two places with two values, and the engine reads only one."""
    config = drafter.config
    for keys in (
        *map(drafter.keys_of, ("target_layer_ids", "mask_token_id", "block_size")),
        drafter.rope_keys("rope_theta"),
    ):
        used = config.key(*keys)
        for key in keys:
            if used and config.raw(key) not in (None, config.raw(used)):
                yield (
                    f"The drafter's {used} is {shown(config.raw(used))}, and its {key} is {shown(config.raw(key))}."
                    " The engine uses the first.",
                    f"Put the right value in {used}, and remove the other.",
                )


@drafter_rule("LayerTypesInvalid", "error")
def layer_types_invalid(facts: Facts, drafter: DrafterModel) -> Found:
    """`layer_types` does not give one known kind of attention for each layer."""
    types, layers = drafter.body.layer_types, drafter.body.layers
    if types is not None and layers and len(types) != layers:
        yield f"The drafter's layer_types has {len(types)} entries, and num_hidden_layers is {layers}.", AS_TRAINED
    if drafter.kind and (unknown := sorted(set(types or ()) - {FULL, SLIDING})):
        yield f"The drafter's layer_types holds {some(unknown)}.", f"Write {FULL} or {SLIDING} for each layer."


@drafter_rule("SlidingWindowMissing", "error")
def sliding_window_missing(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter has sliding layers, and no window size that reaches the engine."""
    if drafter.kind and drafter.drafts_blocks and drafter.has_sliding_layers:
        if not drafter.window:
            yield "The drafter has sliding layers, but no sliding_window or dflash_config.swa_window_size.", AS_TRAINED
        elif drafter.config_class == "qwen3" and drafter.window_key == "sliding_window" and not drafter.uses_window:
            yield (
                f"The drafter has sliding layers, but its sliding_window of {drafter.window} is dropped on loading,"
                " since use_sliding_window is not true.",
                "Set use_sliding_window to true.",
            )


@drafter_rule("SlidingWindowUnused", "warning")
def sliding_window_unused(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter enables a sliding window, but `layer_types` has no sliding layer. The config may be a guess."""
    is_on = drafter.uses_window and drafter.window
    if is_on and drafter.drafts_blocks and drafter.body.layer_types and not drafter.has_sliding_layers:
        yield (
            f"The drafter has use_sliding_window and a sliding_window of {drafter.window}, but no sliding layer in"
            " layer_types. If it was trained with some, acceptance collapses past the window.",
            AS_TRAINED,
        )


@drafter_rule("PartialRotary", "warning")
def partial_rotary(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter has a `partial_rotary_factor`. Some are trained with one; in others it was copied from the target."""
    if (factor := drafter.partial_rotary_factor) and factor != 1 and not drafter.signs.is_plain:
        yield (
            f"The drafter's partial_rotary_factor is {factor}. If the drafter was not trained with it, as when it was"
            " copied from the target, almost nothing is accepted.",
            "If acceptance is low, remove partial_rotary_factor from the drafter's config.",
        )


@drafter_rule("ConfigOverridden", "info")
def config_overridden(facts: Facts, drafter: DrafterModel) -> Found:
    """What `configOverrides` changes in the drafter's config."""
    if drafter.overrides:
        before, after = flatten(drafter.repo.config or {}), flatten(drafter.config.document)
        keys = [key for key in before | after if before.get(key) != after.get(key)]
        changes = [f"{key} from {before.get(key, 'unset')} to {after.get(key, 'unset')}" for key in keys]
        what = f"changes {some(changes, 8) or 'nothing'}"
        if drafter.repo.config is None:
            what = f"stands in for the missing config.json, with {len(after)} keys"
        yield f"configOverrides {what}.", "None needed if the drafter was trained with these values."


@drafter_rule("OverrideMisspelt", "warning")
def override_misspelt(facts: Facts, drafter: DrafterModel) -> Found:
    """`configOverrides` adds a key that looks like a misspelling of a known one."""
    known = sorted(drafter.config.known_keys | set(flatten(drafter.repo.config or {})))[:1000]
    for key in list(flatten(drafter.overrides))[:200] if drafter.repo.config else ():
        if key not in known and (near := difflib.get_close_matches(key[:100], known, n=1, cutoff=0.9)):
            yield f"configOverrides sets {key}, which the drafter's config does not have.", f"Did you mean {near[0]}?"
