"""Carries over the arguments that have no field, and lists those that cannot stay."""

import re

from dflash_operator.api.owned_arguments import OWNED_ARGUMENT_RULES
from dflash_operator.engines.dialects.options import Option
from dflash_operator.engines.parsers import REASONING_FLAG, TOOL_CALL_FLAG
from dflash_operator.importing.conversion import Conversion
from dflash_operator.importing.variables import is_known, why_unknown

_REPLACED = {
    **dict.fromkeys(("--host", "--port"), "clients use the new Service, on port 8000"),
    "--download-dir": "the operator has a store for the models",
}
_UNSUPPORTED = {
    **dict.fromkeys(
        ("--ssl-keyfile", "--ssl-certfile", "--ssl-ca-certs", "--ssl-cert-reqs", "--ssl-keyfile-password"),
        "the engine serves plain HTTP, so end TLS at a gateway",
    ),
    **dict.fromkeys(("--nnodes", "--node-rank"), "a model must fit in one pod"),
}
_MAY_NAME_A_REPO = ("--tokenizer", "--tokenizer-path", "--hf-config-path", "--lora-modules", "--lora-paths")
_REPO = re.compile(r"""(^|=|"path": *")\w[-\w.]*/[-\w.]+($|")""")


def skip_unknown_values(conversion: Conversion) -> None:
    """Take out the options whose values the file does not give."""
    options = conversion.options
    for option in list(options.remaining):
        if option.flag not in _REPLACED and not is_known(text := "".join(option.values)):
            options.remaining.remove(option)
            conversion.notes.to_do(f"{option.name} was skipped: {why_unknown(text)}.")


def carry_parsers(conversion: Conversion) -> None:
    options, switch = conversion.options, conversion.dialect.tool_choice_flag
    conversion.engine["reasoningParser"] = options.take_text(REASONING_FLAG)
    # The field also turns automatic tool choice on, so a parser without that stays an argument.
    if options.has(TOOL_CALL_FLAG) and (not switch or options.take(switch)):
        conversion.engine["toolCallParser"] = options.take_text(TOOL_CALL_FLAG)


def carry_extra_arguments(conversion: Conversion, target: str) -> None:
    conversion.cache_folders += conversion.options.peek("--download-dir")
    kept = [each for each in conversion.options.remaining if _stays(conversion, each, target)]
    conversion.engine["extraArgs"] = [word for each in kept for word in each.words]


def _stays(conversion: Conversion, option: Option, target: str) -> bool:
    dialect, notes = conversion.dialect, conversion.notes
    if why := {**_REPLACED, **dialect.replaced_flags}.get(option.flag):
        notes.left_out(option.flag, why)
    elif why := {**_UNSUPPORTED, **dialect.unsupported_flags}.get(option.flag):
        notes.to_do(f"{option.flag} was skipped: {why}.")
    elif owned := next((rule for rule in OWNED_ARGUMENT_RULES if not all(map(rule.holds, option.words))), None):
        notes.left_out(option.flag, owned.message)
    elif conversion.secrets.are_in({option.name: option.values}):
        notes.to_do(f"{option.name} was skipped: it seems to hold a secret, and anyone who reads pods sees arguments.")
    elif option.flag in _MAY_NAME_A_REPO and [each.rstrip("/") for each in option.values] == [target.rstrip("/")]:
        notes.left_out(option.flag, "it names the target, which is the default")
    else:
        if option.flag in _MAY_NAME_A_REPO and any(map(_REPO.search, option.values)):
            notes.to_do(f"{option.flag} seems to name a repo, but the engine runs offline. Mount it in podTemplate.")
        return True
    return False
