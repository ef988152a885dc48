"""Methods by the name that a spec gives them, and the method that a drafter is for."""

from collections.abc import Collection

from dflash_operator.api.engine import Ability, Release
from dflash_operator.api.speculation import NO_SPECULATION, UNKNOWN_METHOD
from dflash_operator.methods import dflash, draft_model, dspark, eagle, eagle3, mtp, ngram, suffix
from dflash_operator.methods.base import Design, Method, Signs, Support

# A drafter goes to the first that recognises it, so a method stands before any that it extends.
_SPECULATING = [module.METHOD for module in (dspark, eagle3, dflash, eagle, mtp, draft_model, ngram, suffix)]
_DESIGNS = [design for method in _SPECULATING for design in method.designs]

METHODS = {method.name: method for method in (*_SPECULATING, Method(NO_SPECULATION, usual_tokens=0, engines={}))}
_UNKNOWN = Method(UNKNOWN_METHOD, usual_tokens=0, engines={})


def method_named(name: str | None) -> Method:
    return METHODS.get(name or "", _UNKNOWN)


def support_of(method: str, engine: str) -> Support:
    """Return how an engine runs a method. A patched image that adds a method is asked for it by our name."""
    return method_named(method).engines.get(engine, Support(method))


def first_releases(engine: str) -> dict[Ability, Release | None]:
    """Return the first release of an engine with each ability that concerns a method."""
    releases: dict[Ability, Release | None] = {}
    for method in _SPECULATING:
        if support := method.engines.get(engine):
            releases |= support.since
        elif method.ability:
            releases[method.ability] = None
    return releases


def design_of(signs: Signs) -> Design | None:
    return next((design for design in _DESIGNS if design.recognises(signs)), None)


def design_of_weights(names: Collection[str]) -> Design | None:
    return next((design for design in _DESIGNS if design.is_in(names)), None)


def method_of(signs: Signs) -> str | None:
    """Return the method that a drafter is for, or None. Weights count only if the config names no drafter."""
    by_weights = design_of_weights(signs.tensors or ()) if signs.is_plain or not signs.name else None
    if design := design_of(signs) or by_weights:
        return design.kind.method
    return next((method.name for method in _SPECULATING if method.recognises(signs)), None)
