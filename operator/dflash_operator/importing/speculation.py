"""Carries the way of speculating over."""

import re
import typing

from dflash_operator.api.spec import Method
from dflash_operator.api.speculation import METHODS_THAT_NEED_A_DRAFTER, METHODS_WITH_A_DRAFTER, UNKNOWN_METHOD
from dflash_operator.importing.conversion import Conversion
from dflash_operator.importing.sources import source_of
from dflash_operator.importing.workload import CannotImportError

_METHODS = typing.get_args(Method)


def carry_speculation(conversion: Conversion, target: str, chosen_drafter: str | None) -> None:
    drafting, notes = conversion.dialect.take_drafting(conversion.options, target), conversion.notes
    is_left_to_preflight = drafting.method == UNKNOWN_METHOD
    takes_drafter = is_left_to_preflight or drafting.method in METHODS_WITH_A_DRAFTER
    if chosen_drafter and not takes_drafter:
        raise CannotImportError("it has no drafter for --drafter to replace: edit the manifest instead")
    if drafting.method not in _METHODS and not is_left_to_preflight:
        name = drafting.method if re.fullmatch(r"[\w ]{1,40}", drafting.method) else "that it uses"
        notes.to_do(
            f"The operator lacks the method {name}, so the manifest has no speculation, and its drafter and options"
            f" are left out. Choose one of {', '.join(_METHODS)}."
        )
        conversion.spec["speculation"] = {"method": "none"}
        return
    if takes_drafter and (model := drafting.model or chosen_drafter):
        conversion.spec["drafter"] = source_of(conversion, "drafter", model, drafting.revision, chosen_drafter)
    elif is_left_to_preflight or drafting.method in METHODS_THAT_NEED_A_DRAFTER:
        raise CannotImportError(f"its method is {drafting.method}, but it names no drafter: give --drafter URI")
    for key in [key for key, value in drafting.options.items() if conversion.secrets.are_in({key: value})]:
        del drafting.options[key]
        notes.to_do(f"The speculative option {key} was skipped: it looks like a secret.")
    conversion.spec["speculation"] = {
        "method": None if is_left_to_preflight else drafting.method,
        "numSpeculativeTokens": drafting.tokens,
        "tokensByConcurrency": drafting.schedule,
        "extraOptions": drafting.options,
    }
    for change in drafting.changes:
        notes.changed(change)
    if drafting.method != "none":
        notes.changed(
            "If the speculation fails its trial or the guard, a fallback serves: mtp if it can, or else none."
        )
