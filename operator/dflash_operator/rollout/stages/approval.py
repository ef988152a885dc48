"""Keeps a candidate waiting until a person approves it. The stable revision always has the first claim to the GPUs."""

from dflash_operator.api.reports import TrialReport
from dflash_operator.api.status import Phase
from dflash_operator.rollout.model.actions import Action, LabelPod, ScaleReplicaSet, UpdateRevision
from dflash_operator.rollout.model.revision import Candidacy, Revision
from dflash_operator.rollout.model.step import Progress, Step, do, waiting
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.crowding import is_crowded_out
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.placement import Place
from dflash_operator.rollout.policy.verdicts import promoted
from dflash_operator.rollout.stages.cutover import run_beside_stable
from dflash_operator.rollout.stages.start import judge_start


def wait_for_approval(world: World, targets: Targets, candidate: Revision, place: Place) -> Step:
    state, stable = candidate.state, targets.stable
    progress = _progress(world, candidate, stable)
    if not state.candidacy.has_passed:
        return Step(progress=progress)
    if is_crowded_out(world, candidate) or (stable and is_crowded_out(world, stable)):
        return do(UpdateRevision(candidate, state.without_room())) | Step(progress=progress)
    pods = run_beside_stable(world, candidate, place, size=1, serving=False)
    return judge_start(world, targets, candidate) | pods | Step(progress=progress)


def admit(world: World, targets: Targets, candidate: Revision) -> Step:
    """Promote a candidate that has nothing left to wait for, unless its engine has crashed meanwhile."""
    if (failed := judge_start(world, targets, candidate)) != Step():
        return failed
    progress = Progress(Phase.PROMOTING, "Promoting", f"Revision {candidate.id} has passed.")
    return do(UpdateRevision(candidate, promoted(world, targets, candidate, candidate.state.trial))) | waiting(progress)


def withdraw_others(world: World, targets: Targets, *, is_undoing: bool) -> Step:
    """Take any revision but the candidate off the gates: first out of the Service, and then its approval away.

    The cutover then stops its pods, as it does those of a trial.
    """
    step = Step()
    for revision in world.revisions:
        stays = revision is targets.candidate and not (is_undoing and revision.is_gated)
        if revision.state.candidacy != Candidacy() and not stays:
            is_needed = revision is targets.stable or not any(pod.gets_traffic for pod in world.counted_pods)
            leaving = _out_of_the_service(world, revision) if revision.is_gated and not is_needed else []
            step |= do(*leaving or [UpdateRevision(revision, revision.state.replace(candidacy=Candidacy()))])
    return step


def _out_of_the_service(world: World, revision: Revision) -> list[Action]:
    current = world.observed.replica_sets.get(revision.id)
    template = [ScaleReplicaSet(current, current.replicas, serving=False)] if current and current.serving else []
    return [*template, *(LabelPod(pod, serving=False) for pod in world.pods_of(revision.id) if pod.serving)]


def promote_command(world: World) -> str:
    return f"kubectl dflash promote -n {world.resource.namespace} {world.resource.name}"


def _progress(world: World, candidate: Revision, stable: Revision | None) -> Progress | None:
    if not world.spec.replicas:
        return None
    if candidate.state.candidacy.has_passed:
        situation = f"has passed its trial{_against(candidate, stable)}, and waits for approval."
    else:
        situation = "found no spare GPUs, and waits for approval. An old pod may then be stopped for its trial."
    is_placed = all(pod.node for pod in world.pods_of(candidate.id))
    message = f"Revision {candidate.id} {situation} Approve it with: {promote_command(world)}"
    return Progress(Phase.AWAITING_APPROVAL, Phase.AWAITING_APPROVAL, message, idle=is_placed)


def _against(candidate: Revision, stable: Revision | None) -> str:
    ours, theirs = candidate.state.trial, stable.state.trial if stable else None
    if not (stable and ours and theirs and _figures(ours) and _figures(theirs)):
        return ""
    caveat = "" if ours.prompts_digest == theirs.prompts_digest else ", on other prompts"
    return f" with {_figures(ours)} (revision {stable.id} had {_figures(theirs)}{caveat})"


def _figures(trial: TrialReport) -> str:
    length = [f"length {trial.acceptance.length:.2f}"] if trial.acceptance else []
    return " and ".join([*length, *([f"{trial.tokens_per_second:g} tokens/s"] if trial.tokens_per_second else [])])
