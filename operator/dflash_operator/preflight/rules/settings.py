"""The engine's settings"""

from dflash_operator.api import reasons
from dflash_operator.api.owned_arguments import refusal_of
from dflash_operator.engines.base import flag_of
from dflash_operator.engines.profile import Ability
from dflash_operator.engines.registry import other_engine_of
from dflash_operator.models.documents import flatten
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import Found, rule, some


@rule("BatchTooSmall", "error")
def batch_too_small(facts: Facts) -> Found:
    """`--max-num-batched-tokens` is too low for the engine to start."""
    tokens, sequences = facts.settings.batched_tokens, facts.settings.sequences
    if tokens is None or sequences is None:
        return
    least = max(sequences, facts.tokens + 2)
    if facts.method == "dflash" and not facts.engine_can(Ability.DRAFTS_OUTSIDE_THE_BATCH):
        least = max(least, (facts.tokens - 1) * sequences + 1)
    if tokens < least:
        yield (
            f"--max-num-batched-tokens is {tokens}, but {facts.engine} needs {least} to start with {sequences}"
            f" sequences and {facts.tokens} speculative tokens.",
            "Remove the argument, so that the operator sets it, or lower engine.maxNumSeqs.",
        )


@rule("BatchLimitsSequences", "warning")
def batch_limits_sequences(facts: Facts) -> Found:
    """`--max-num-batched-tokens` lets fewer requests run at once than `maxNumSeqs` asks for."""
    tokens, sequences = facts.settings.batched_tokens, facts.setup.max_num_seqs
    if tokens and sequences and (active := tokens // (facts.tokens + 1)) < sequences:
        yield (
            f"Each request takes {facts.tokens + 1} of the {tokens} tokens in a batch, so {active} run at once, not the"
            f" {sequences} of engine.maxNumSeqs.",
            f"Remove --max-num-batched-tokens, or raise it to {sequences * (facts.tokens + 1)} or more.",
        )


@rule("ContextTooLong", "error")
def context_too_long(facts: Facts) -> Found:
    """`maxModelLen` is past the target's own context, so the engine refuses to start."""
    target, asked = facts.target, facts.setup.max_model_len
    is_forced = any("ALLOW_LONG" in name or "LONGER_CONTEXT" in name for name in facts.setup.environment)
    is_stretched = is_forced or target.scales_rope or facts.settings.changes_target_config
    if asked and target.is_known and not is_stretched and asked > (own := target.body.context or asked):
        yield (
            f"engine.maxModelLen is {asked:,}, but the target's max_position_embeddings is {own:,}.",
            f"Set engine.maxModelLen to {own} or less.",
        )


@rule("ArgumentOwned", "error")
def argument_owned(facts: Facts) -> Found:
    """`extraArgs` holds an argument that the operator renders itself. `kubectl apply` refuses it too, unless it is
    abbreviated."""
    for refusal in dict.fromkeys(filter(None, map(refusal_of, _flags_of(facts)))):
        what, _, advice = refusal.partition(": ")
        yield f"engine.extraArgs holds a forbidden argument: {what}.", f"{advice[:1].upper()}{advice[1:]}."


@rule("ArgumentForeign", "error")
def argument_foreign(facts: Facts) -> Found:
    """`extraArgs` holds a common argument of another engine, as when only `engine.name` was changed."""
    given = set(map(flag_of, _flags_of(facts)))
    for foreign, own in facts.profile.foreign_flags.items():
        if foreign in given:
            yield (
                f"engine.extraArgs holds {foreign}, with which {facts.profile.title} does not start.",
                f"Remove it. The closest argument of {facts.profile.title} is {own}." if own else "Remove it.",
            )


def _flags_of(facts: Facts) -> list[str]:
    """List the arguments as they were written, and the flags that they were meant as."""
    read = facts.arguments.flags
    return [*facts.setup.extra_args, *read.spelt_out, *(fault.flag for fault in read.faults)]


@rule("ImageForeign", "error")
def image_foreign(facts: Facts) -> Found:
    """`engine.image` is named for another engine than `engine.name`."""
    if other := other_engine_of(facts.setup.image or "", facts.setup.engine):
        yield (
            f"The engine is {facts.profile.title}, but its image is {facts.setup.image}.",
            f"Write engine.name: {other}, or use an image of {facts.profile.title}, or remove engine.image.",
        )


@rule("ServedNameUnsupported", "error")
def served_name_unsupported(facts: Facts) -> Found:
    """The engine does not start under this model name."""
    for name in facts.setup.served_model_names[:1]:
        if reserved := sorted(set(name) & set(facts.profile.reserved_in_names)):
            yield (
                f"{facts.profile.title} does not allow '{reserved[0]}' in a model's name, and the name is {name}.",
                "Put another name first in servedModelNames.",
            )


@rule("AcceptanceFaked", "error")
def acceptance_faked(facts: Facts) -> Found:
    """A setting makes the engine accept drafts without verifying them, which corrupts replies and fools the guard."""
    in_full = facts.arguments.options.values
    options = (
        f"{key}={value}" for each in (facts.setup.extra_options, in_full) for key, value in flatten(each).items()
    )
    matches = map(facts.profile.fakes_acceptance.search, (*facts.setup.extra_args, *options, *facts.setup.environment))
    for setting in dict.fromkeys(found[0].replace("-", "_") for found in matches if found):
        yield f"The engine is told to fake its acceptance ({setting}).", "Remove that setting: it is for benchmarks."


@rule(reasons.HOST_PATH_NOT_ALLOWED, "error")
def host_access(facts: Facts) -> Found:
    """The manifest has storage.hostPath, or a podTemplate that reaches into the node. A cluster refuses both by
    default."""
    if fields := facts.setup.host_access:
        yield (
            f"The manifest needs access to the node, which a cluster forbids by default: {some(fields)}.",
            "Remove that. If the cluster sets site.allowHostPath, give --allow-host-path.",
        )
