"""The arguments that the operator sets itself, and refuses in `engine.extraArgs` and `speculation.extraOptions`."""

import re

from dflash_operator.api.model import Json, Rule

_WHAT_TO_USE = {
    ("--model", "--model-path"): "use target.uri",
    ("--served-model-name",): "use servedModelNames",
    ("--speculative-config", "-sc", "--spec-method", "--spec-model", "--spec-tokens"): "use drafter and speculation",
    ("--speculative-*",): "use drafter, speculation and speculation.extraOptions",
    ("--tensor-parallel-size", "-tp", "--tp-size", "--tp"): "use engine.tensorParallelSize",
    ("--max-model-len", "--context-length"): "use engine.maxModelLen",
    ("--max-num-seqs", "--max-running-requests"): "use engine.maxNumSeqs",
    ("--api-key",): "use engine.apiKeySecretRef",
    ("--admin-api-key",): "set SGLANG_ADMIN_API_KEY from a Secret in engine.env",
    ("--hf-token",): "use hfTokenSecretRef",
    ("--host", "--port", "--uds"): "remove it, the Service and the probes depend on the engine's address",
    ("--disable-log-stats",): "remove it, the guard reads the engine's statistics",
    ("--config",): "write the file's settings as arguments",
}
# RE2 cannot look ahead, and --speculative-config has its own advice.
_NOT_CONFIG = "[abd-z][-_a-z0-9]*"

_FIELD_TO_USE = {
    ("method", "algorithm"): "speculation.method",
    ("model", "draft_model", "draft_model_path"): "drafter.uri",
    (
        "num_speculative_tokens",
        "num_draft_tokens",
        "num_steps",
        "eagle_topk",
        "dflash_block_size",
    ): "speculation.numSpeculativeTokens",
}
OWNED_OPTIONS = frozenset(option for options in _FIELD_TO_USE for option in options)


def _refusal(flags: tuple[str, ...], advice: str) -> Rule:
    # vLLM reads '_' as '-', and takes one key of a JSON argument as --flag.key.
    spellings = "|".join(flag[:2] + flag[2:].replace("-", "[-_]").replace("*", _NOT_CONFIG) for flag in flags)
    pattern = f"^({spellings})($|[=. ])"
    return Rule(
        f"the operator owns {', '.join(flags)}: {advice}",
        f"!self.matches(r'{pattern}')",
        lambda argument: not re.match(pattern, argument),
    )


def _option_refusal(options: tuple[str, ...], field: str) -> Rule:
    return Rule(
        f"the operator owns {', '.join(options)}: use {field}",
        " && ".join(f"!has(self.{option})" for option in options),
        lambda given: given.keys().isdisjoint(options),
    )


OWNED_OPTION_RULES = tuple(_option_refusal(options, field) for options, field in _FIELD_TO_USE.items())
# CEL sees only the keys that a schema names.
EXTRA_OPTIONS_SCHEMA: Json = {
    "type": "object",
    "x-kubernetes-preserve-unknown-fields": True,
    "properties": {
        option: {"x-kubernetes-int-or-string": True, "description": f"Refused: use {field}."}
        for options, field in _FIELD_TO_USE.items()
        for option in options
    },
}
OWNED_ARGUMENT_RULES = tuple(_refusal(flags, advice) for flags, advice in _WHAT_TO_USE.items())


def refusal_of(argument: str) -> str | None:
    """Return the message that refuses an argument, if the operator owns it."""
    return next((rule.message for rule in OWNED_ARGUMENT_RULES if not rule.holds(argument)), None)
