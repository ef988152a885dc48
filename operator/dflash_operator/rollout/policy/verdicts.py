"""Builds a revision's state after a verdict, with the explanation that the status shows."""

from collections.abc import Iterator

from dflash_operator.api.advice import recover_command
from dflash_operator.api.model import Json
from dflash_operator.api.reports import Acceptance, Finding, TrialReport
from dflash_operator.api.uri import HubRepo
from dflash_operator.guard.counters import rounded
from dflash_operator.guard.diagnosis import Difference, Symptoms, describe_changes, differences, explain
from dflash_operator.models.documents import compact
from dflash_operator.rollout.model.jobs import FetchJob
from dflash_operator.rollout.model.revision import Candidacy, ChainStart, Record, Rejection, Revision, Stage, State
from dflash_operator.rollout.model.sources import at_digest
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.donors import choose_chain
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.retries import retries_so_far
from dflash_operator.rollout.policy.thresholds import is_fallback, thresholds_at
from dflash_operator.rollout.policy.trial_checks import best_length

_WHAT_HAPPENED = {
    Stage.PREFLIGHT: "was refused by preflight",
    Stage.START: "failed to start",
    Stage.TRIAL: "failed its trial",
    Stage.GUARD: "was stopped by the guard",
    Stage.CANARY: "failed its canary",
    Stage.ABORT: "was dropped",
    Stage.ROLLBACK: "was taken out of service",
}
_MOST_FINDINGS = 3
_MOST_VALUE_CHARACTERS = 120
# People put credentials in these, so status shows only that they changed.
_HIDDEN_VALUES = ("engine.env", "engine.extraArgs", "podTemplate")
_LISTED_BY_FIELD = ("speculation", "engine", "gpu", "storage")


def refusal(world: World, record: Record, findings: list[Finding]) -> Rejection:
    errors = [finding for finding in findings if finding.severity == "error"]
    sentences = [f"{_sentence(error.message)} {_sentence(error.fix)}" for error in errors[:_MOST_FINDINGS]]
    if len(errors) > _MOST_FINDINGS:
        sentences.append("There is more in status.findings.")
    message = f"Revision {record.id} {_WHAT_HAPPENED[Stage.PREFLIGHT]}: {' '.join(sentences)}"
    rest = " ".join(sentences[1:])
    return Rejection(stage=Stage.PREFLIGHT, reason="PreflightFailed", message=message, at=world.now, evidence=rest)


def rejected(
    world: World,
    revision: Revision,
    stage: Stage,
    reason: str,
    summary: str,
    acceptance: Acceptance | None = None,
    *,
    log: str | None = None,
    blames_traffic: bool = False,
    chain_start: ChainStart | None = None,
) -> State:
    good = next((other for other in world.good if other is not revision), None)
    config, spec = _changes(good.record, revision.record) if good else ([], [])
    last_good = good.id if good else None
    if acceptance:
        symptoms = Symptoms(
            acceptance,
            reason,
            passes_trial_prompts=stage is Stage.GUARD and chain_start is not ChainStart.PREVIOUS_DRAFTER,
            once_passed=stage is Stage.GUARD,
            has_drafter=revision.record.drafter is not None,
            last_good=last_good,
            config_changes=config,
            spec_changes=spec,
            recover_command=_recover_command(revision.record),
        )
        evidence = explain(symptoms)
    else:
        evidence = describe_changes(last_good, config, spec)
    rejection = Rejection(
        stage=stage,
        reason=reason,
        message=f"Revision {revision.id} {_WHAT_HAPPENED[stage]}: {_sentence(summary)} {evidence}".rstrip(),
        at=world.now,
        acceptance=rounded(acceptance) if acceptance else None,
        thresholds=thresholds_at(stage, world.spec),
        evidence=evidence,
        log=log,
        blames_traffic=blames_traffic,
    )
    state = revision.state.after_service() if stage.is_in_service else revision.state.after_trial()
    if chain_start:
        chain_start, donor = choose_chain(world, revision, chain_start)
        state = state.replace(chain_start=chain_start, donor=donor)
    return state.replace(
        rejection=rejection,
        good=state.good and stage is Stage.ABORT,
        concern=None,
        restart=None,
        # The rest is cleared once its pods are out of the Service.
        candidacy=Candidacy(has_passed=revision.is_gated),
        retries=retries_so_far(world, state),
        verdicts=state.verdicts + 1,
        jobs=without_fetch(state.jobs),
    )


def promoted(world: World, targets: Targets, revision: Revision, trial: TrialReport | None) -> State:
    state = revision.state.after_trial()
    lengths = [best_length(world, revision, trial)] if trial else []
    lengths += [trial.acceptance.length] if trial and trial.acceptance else []
    return state.replace(
        good=True,
        fallback=is_fallback(targets, revision),
        promotion=world.next_promotion,
        promoted_at=world.now,
        best_length=max(filter(None, lengths), default=None),
        concern=None,
        chain_start=None,
        donor=targets.donor_for(revision),
        restart=None,
        candidacy=Candidacy(),
        verdicts=state.verdicts + 1,
        jobs=without_fetch(state.jobs),
    )


def reopened(state: State) -> State:
    """Lift a rejection. The models are fetched again, because they may have been pruned meanwhile."""
    return state.replace(rejection=None, stored=None, checkpoint=None, retries=0)


def without_fetch(jobs: dict[str, str]) -> dict[str, str]:
    """Stop keeping the fetch Job. It reserves room on its node, which is not needed after the verdict."""
    return {kind: name for kind, name in jobs.items() if kind != FetchJob.kind}


def differing_fields(desired: Record, serving: Record) -> list[str]:
    """List the fields of the spec, to two levels, in which the serving revision differs from the desired one."""
    before, after = (dict(_flatten(record.setup.identity(*record.commits))) for record in (serving, desired))
    paths = (change.key.split(".") for change in differences(before, after))
    fields = {".".join(path[: 2 if path[0] in _LISTED_BY_FIELD else 1]) for path in paths}
    return sorted(fields - {"speculation.fallbacks"})


def _recover_command(record: Record) -> str | None:
    setup = record.setup
    if setup.drafter is None or setup.method != "dflash":
        return None
    drafter = setup.drafter.location
    if isinstance(drafter, HubRepo) and record.drafter:
        # The branch may have moved on since.
        drafter = HubRepo(drafter.repo_id, record.drafter.commit)
    target = at_digest(setup.target.location, record.target.digest)
    return recover_command(str(target), str(at_digest(drafter, record.drafter.digest if record.drafter else None)))


def _changes(good: Record, bad: Record) -> tuple[list[Difference], list[Difference]]:
    both_draft = good.drafter_config and bad.drafter_config
    config = differences(good.drafter_config, bad.drafter_config) if both_draft else []
    before, after = (dict(_flatten(record.setup.identity(*record.commits))) for record in (good, bad))
    spec = [
        Difference(change.key, None, None) if change.key.startswith(_HIDDEN_VALUES) else change
        for change in differences(before, after)
        if not (both_draft and change.key.startswith("drafter.configOverrides"))
    ]
    return config, [change.shortened(_MOST_VALUE_CHARACTERS) for change in spec]


def _flatten(fields: Json, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif prefix + key in ("target.commit", "drafter.commit"):
            yield prefix + key, value[:10]
        else:
            yield prefix + key, value if isinstance(value, str) else compact(value)


def _sentence(text: str) -> str:
    return text if text.endswith((".", "…")) else f"{text}."
