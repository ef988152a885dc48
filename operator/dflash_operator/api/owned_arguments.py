"""Engine arguments that `engine.extraArgs` may not hold, since the operator renders them."""

import re

from dflash_operator.api.model import Rule

_WHAT_TO_USE = {
    ("--model",): "use target.uri",
    ("--served-model-name",): "use servedModelNames",
    ("--speculative-config", "-sc", "--spec-method", "--spec-model", "--spec-tokens"): "use drafter and speculation",
    ("--tensor-parallel-size", "-tp"): "use engine.tensorParallelSize",
    ("--max-model-len",): "use engine.maxModelLen",
    ("--max-num-seqs",): "use engine.maxNumSeqs",
    ("--api-key",): "use engine.apiKeySecretRef",
    ("--hf-token",): "use hfTokenSecretRef",
    ("--host", "--port", "--uds"): "remove it, the Service and the probes depend on the engine's address",
    ("--disable-log-stats",): "remove it, the guard reads the engine's statistics",
    ("--config",): "write the file's settings as arguments",
}


def _refusal(flags: tuple[str, ...], advice: str) -> Rule:
    # vLLM reads '_' as '-', and takes one key of a JSON argument as --flag.key.
    spellings = "|".join(flag[:2] + flag[2:].replace("-", "[-_]") for flag in flags)
    pattern = f"^({spellings})($|[=. ])"
    return Rule(
        f"the operator owns {', '.join(flags)}: {advice}",
        f"!self.matches(r'{pattern}')",
        lambda argument: not re.match(pattern, argument),
    )


OWNED_ARGUMENT_RULES = tuple(_refusal(flags, advice) for flags, advice in _WHAT_TO_USE.items())
