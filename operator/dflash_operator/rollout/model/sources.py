"""The sources that a Job reads: by role, with the Secrets that the spec names now, and at their pinned versions."""

from dataclasses import replace

from dflash_operator.api.spec import ModelSource
from dflash_operator.api.uri import Location, RegistryArtifact, identifying_name
from dflash_operator.rollout.model.setup import Setup


def sources_of(setup: Setup) -> dict[str, ModelSource]:
    spare = setup.speculation.fallback_drafter
    return setup.sources | ({"fallback-drafter": spare} if spare else {})


def with_secrets_of(present: Setup, recorded: Setup) -> dict[str, ModelSource]:
    """Return the recorded sources. Those that the spec still has get its secretRef, which is no part of a revision."""
    named, sources = sources_of(present), {}
    for role, source in sources_of(recorded).items():
        candidates = filter(None, (named.get(role), *named.values()))
        alike = (each for each in candidates if identifying_name(each.location) == identifying_name(source.location))
        sources[role] = source.replace(secret_ref=next(alike, source).secret_ref)
    return sources


def at_digest(location: Location, digest: str | None) -> Location:
    """Name an artifact by its digest, which holds when its tag has moved."""
    return replace(location, reference=digest) if digest and isinstance(location, RegistryArtifact) else location
