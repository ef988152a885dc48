"""Against the engine"""

from collections.abc import Iterator

from dflash_operator.engines.profile import Ability, spell
from dflash_operator.engines.registry import ENGINES
from dflash_operator.methods.registry import method_named
from dflash_operator.models.body import FULL, SLIDING
from dflash_operator.models.drafter import DrafterKind, DrafterModel
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import Found, drafter_rule, rule


def upgrade(facts: Facts, ability: Ability) -> str:
    first = facts.profile.since.get(ability)
    usual = f"Use {facts.profile.title} {spell(first)} or later" if first else "Use another engine"
    return f"{usual} (for an image that is patched for it, add {ability.value} to engine.abilities)"


@rule("EngineVersionUnknown", "warning")
def engine_version_unknown(facts: Facts) -> Found:
    """The image's tag gives no version, or the version is not among those that the rules know."""
    release, profile = facts.setup.release, facts.profile
    known = f"{spell(profile.oldest_known)} to {spell(profile.newest_known)}"
    if release is None:
        yield (
            f"The version of {profile.title} is unknown, so it was checked as {spell(profile.newest_known)}.",
            "Use an image whose tag is its version, or write the version in engine.version.",
        )
    elif not profile.oldest_known[:2] <= release[:2] <= profile.newest_known[:2]:
        yield (
            f"{facts.engine} is an unknown version to these rules, which know {known}.",
            "Judge it by a trial. If the tag is not the engine's version, write that in engine.version.",
        )


@rule("EngineTooOld", "error")
def engine_too_old(facts: Facts) -> Found:
    """This version of the engine lacks the counters that the trial and the guard read."""
    if not facts.engine_can(Ability.DRAFT_COUNTERS):
        yield (
            f"{facts.engine} has no running count of its drafts ({ENGINES[facts.setup.engine].counters.drafts}), so"
            " the trial and the guard cannot measure its acceptance.",
            f"{upgrade(facts, Ability.DRAFT_COUNTERS)}. If the tag is not the engine's version, write that in"
            " engine.version.",
        )


@rule("AbilitiesDeclared", "info")
def abilities_declared(facts: Facts) -> Found:
    """`engine.abilities` turns off checks that would apply to this version of the engine."""
    declared = sorted(each.value for each in facts.setup.abilities if not facts.profile.can(each, facts.setup.release))
    if declared:
        yield (
            f"{facts.engine} lacks {', '.join(declared)}, which this image is declared to have. This was not checked.",
            "The trial and the guard still apply. Remove engine.abilities when you stop using the patched image.",
        )


@drafter_rule("DrafterUnsupported", "error")
def drafter_unsupported(facts: Facts, drafter: DrafterModel) -> Found:
    """This version of the engine cannot load this kind or format of drafter."""
    for ability, what in _needs(drafter):
        if not facts.engine_can(ability):
            yield f"{facts.engine} cannot load {what}.", f"{upgrade(facts, ability)}, or another drafter."


def _needs(drafter: DrafterModel) -> Iterator[tuple[Ability, str]]:
    if (design := drafter.design) is None:
        return
    what = f"{'an' if design.kind.value[0] in 'AEIOU' else 'a'} {design.kind.value} drafter"
    if design.ability:
        yield design.ability, what
    if design.speculators_ability and drafter.is_speculators:
        yield design.speculators_ability, f"{what} in the speculators format"
    if "model.fc.weight" in (drafter.repo.tensors or ()):
        yield Ability.PREFIXED_TENSORS, "a drafter whose tensors' names start with 'model.'"


@drafter_rule("SlidingLayersUnsupported", "error")
def sliding_layers_unsupported(facts: Facts, drafter: DrafterModel) -> Found:
    """This version of the engine ignores or refuses the drafter's sliding layers."""
    ability = Ability.MIXED_LAYERS if FULL in drafter.layer_types else Ability.SLIDING_LAYERS
    if drafter.drafts_blocks and drafter.has_sliding_layers and not facts.engine_can(ability):
        yield (
            f"{drafter.layer_types.count(SLIDING)} of the drafter's {len(drafter.layer_types)} layers use sliding"
            f" attention (layer_types), which {facts.engine} does not honour: it fails, or acceptance collapses once"
            " a request is longer than the window.",
            f"{upgrade(facts, ability)}.",
        )


@drafter_rule("ModelRunnerOff", "error")
def model_runner_off(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter needs vLLM's newer model runner, and `engine.env` turns it off."""
    is_mixed = drafter.drafts_blocks and {SLIDING, FULL} <= set(drafter.layer_types)
    variable = facts.profile.newer_runner_variable
    kind = drafter.kind if drafter.design and drafter.design.needs_newer_runner else None
    if (is_mixed or kind) and variable and facts.setup.environment.get(variable) == "0":
        what = f"uses {kind.value}" if kind and not is_mixed else "mixes sliding and full layers"
        yield f"The drafter {what}, which fails with {variable}=0.", f"Remove {variable} from engine.env."


@drafter_rule("LayerIdsShifted", "warning")
def layer_ids_shifted(facts: Facts, drafter: DrafterModel) -> Found:
    """This version of the engine takes each hidden state one layer too early."""
    if drafter.drafts_blocks and not drafter.layer_id_offset and not facts.engine_can(Ability.EXACT_LAYER_IDS):
        yield (
            f"{facts.engine} reads {drafter.layer_ids_key} one layer too early, which costs some acceptance.",
            f"{upgrade(facts, Ability.EXACT_LAYER_IDS)}.",
        )


@drafter_rule("LastLayerUnsupported", "error")
def last_layer_unsupported(facts: Facts, drafter: DrafterModel) -> Found:
    """The engine cannot capture the last layer of this kind of target."""
    target = facts.target
    last = (target.body.layers or 0) - 1 + drafter.layer_id_offset
    is_affected = target.model_type.startswith("qwen3_5") and not facts.engine_can(Ability.LAST_LAYER_OF_QWEN3_5)
    if is_affected and last in (drafter.layer_ids or ()):
        yield (
            f"The drafter's {drafter.layer_ids_key} holds {last}, the target's last layer, which {facts.engine}"
            f" cannot capture from a {target.model_type} model.",
            f"{upgrade(facts, Ability.LAST_LAYER_OF_QWEN3_5)}, or another drafter.",
        )


@drafter_rule("LongRequestKillsEngine", "error")
def long_request_kills_engine(facts: Facts, drafter: DrafterModel) -> Found:
    """Requests may be longer than the drafter's context, and this version of the engine crashes on such a request."""
    own, ability = drafter.body.context, method_named(drafter.method).long_requests
    if ability and not facts.engine_can(ability) and own and (facts.context or 0) > own:
        yield (
            f"One request past the drafter's context (max_position_embeddings {own:,}) kills {facts.engine}, and"
            f" requests may have {facts.context:,} tokens.",
            f"{upgrade(facts, ability)}, or set engine.maxModelLen to {own}.",
        )


@drafter_rule("QuantizedDrafter", "warning")
def quantized_drafter(facts: Facts, drafter: DrafterModel) -> Found:
    """This version of the engine crashes or drafts badly with many quantized drafters."""
    if drafter.drafts_blocks and drafter.is_quantized and not facts.engine_can(Ability.QUANTIZED_DRAFTERS):
        yield (
            f"The drafter is quantized (quantization_config), with which {facts.engine} may crash or draft badly.",
            f"{upgrade(facts, Ability.QUANTIZED_DRAFTERS)}, or the drafter's bfloat16 weights.",
        )


@drafter_rule("Float16Unsupported", "error")
def float16_unsupported(facts: Facts, drafter: DrafterModel) -> Found:
    """The engine would run a DFlash2 drafter in float16, in which it accepts nothing."""
    if _fails_in_float16(facts, drafter) and facts.dtype == "float16":
        yield (
            f"With --dtype {facts.settings.dtype} the drafter runs in float16, in which DFlash2 accepts nothing.",
            "Give the engine --dtype bfloat16.",
        )


@drafter_rule("Float16Target", "warning")
def float16_target(facts: Facts, drafter: DrafterModel) -> Found:
    """The target is in float16, which a DFlash2 drafter inherits unless the engine is told otherwise."""
    has_dtype = any(argument.startswith("--dtype") for argument in facts.extra_args)
    if _fails_in_float16(facts, drafter) and facts.target.dtype == "float16" and not has_dtype:
        yield (
            "The target's dtype is float16, in which DFlash2 accepts nothing, so it has to run in bfloat16.",
            "The operator passes --dtype bfloat16. If you start the engine yourself, do the same.",
        )


def _fails_in_float16(facts: Facts, drafter: DrafterModel) -> bool:
    return drafter.kind is DrafterKind.DFLASH2 and not facts.engine_can(Ability.DFLASH2_IN_FLOAT16)


@drafter_rule("TokensPastBlock", "warning")
def tokens_past_block(facts: Facts, drafter: DrafterModel) -> Found:
    """More tokens are asked for than the drafter's block holds. Engines allow it."""
    if drafter.drafts_blocks and drafter.max_tokens and facts.tokens > drafter.max_tokens:
        yield (
            f"{facts.tokens} speculative tokens are asked for, but the drafter's block_size of {drafter.block_size}"
            f" holds {drafter.max_tokens}. It was not trained for the others, which cost time and memory.",
            f"Set speculation.numSpeculativeTokens to {drafter.max_tokens} or less, or leave it out.",
        )
