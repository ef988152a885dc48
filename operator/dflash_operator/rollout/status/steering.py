"""Shows what a person needs to steer a rollout: the candidate beside the stable revision, and answers to requests."""

from dflash_operator.api.reports import Acceptance
from dflash_operator.api.requests import RequestAnswer
from dflash_operator.api.status import Comparison, RevisionFigures
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.stages.guard.canary import check_canary


def side_by_side(world: World, targets: Targets) -> Comparison | None:
    candidate, stable = targets.candidate, targets.stable
    if not (candidate and stable and candidate.is_gated):
        return None
    if check := check_canary(world, targets):
        live = check.compared
        ours, theirs = (
            _figures(revision, side.requests, side.acceptance, side.tokens_per_second)
            for revision, side in ((candidate, live.canary), (stable, live.stable))
        )
        return Comparison(source="Traffic", candidate=ours, stable=theirs)
    return Comparison(source="Trial", candidate=_of_trial(candidate), stable=_of_trial(stable))


def requests_about(revision: Revision) -> list[RequestAnswer] | None:
    """The newest revision also keeps the answers to requests that named an unknown one."""
    return [each for each in revision.state.requests if each.value.startswith(revision.id)] or None


def _of_trial(revision: Revision) -> RevisionFigures:
    if trial := revision.state.trial:
        return _figures(revision, trial.requests, trial.acceptance, trial.tokens_per_second)
    return RevisionFigures(revision=revision.id)


def _figures(revision: Revision, requests: int, acceptance: Acceptance | None, speed: float | None) -> RevisionFigures:
    return RevisionFigures(
        revision=revision.id,
        requests=requests,
        length=round(acceptance.length, 2) if acceptance else None,
        rate=round(acceptance.rate, 3) if acceptance else None,
        tokens_per_second=round(speed, 1) if speed else None,
    )
