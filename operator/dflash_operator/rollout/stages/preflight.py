"""From the spec to a revision: preflight, and what reopens a rejected one."""

from dflash_operator.api.host_access import host_access
from dflash_operator.api.reports import CheckReport
from dflash_operator.api.status import ConditionType, Phase
from dflash_operator.api.uri import HubRepo
from dflash_operator.rollout.model.actions import CreateRevision, DeleteJob, DeleteReplicaSet, UpdateRevision
from dflash_operator.rollout.model.jobs import CheckJob, job_name
from dflash_operator.rollout.model.revision import Checkpoint, Record, Revision, State
from dflash_operator.rollout.model.setup import Setup, source_name
from dflash_operator.rollout.model.step import Progress, Step, do, message_of, run_job, waiting
from dflash_operator.rollout.model.world import Obstacle, World
from dflash_operator.rollout.policy.checkpoints import follow_interval, with_same_content
from dflash_operator.rollout.policy.fallbacks import Course
from dflash_operator.rollout.policy.placement import claim_name_of
from dflash_operator.rollout.policy.thresholds import have_changed
from dflash_operator.rollout.policy.tombstones import retire
from dflash_operator.rollout.policy.verdicts import refusal, reopened

_CHECKING = Progress(Phase.CHECKING, "Checking", "Preflight is checking the models' files.")
_REMAKING = Progress(Phase.CHECKING, "Remaking", "What the revision was made from has changed, so it is made anew.")


def check_spec(world: World, course: Course) -> Step:
    wanted = course.wanted
    if wanted is None or world.retry_is_pending:
        return _preflight(world)
    if rejection := wanted.state.rejection:
        stands = not have_changed(rejection.thresholds, world.spec)
        return Step() if stands else do(UpdateRevision(wanted, reopened(wanted.state)))
    if wanted is course.candidate and _predates_a_fix(world, wanted):
        return forget(world, wanted)
    return Step()


def record_safe_rung(world: World, course: Course) -> Step:
    """A rung is made of models that are already checked, so it needs no preflight and no hub."""
    rung = course.safe_rung
    if rung is None or rung.revision:
        return Step()
    stamps = [origin.state.stored if world.keeps_models_of(origin) else None for origin in rung.origins]
    stored = None
    if (first := stamps[0]) and all(stamp and stamp.volume == first.volume for stamp in stamps):
        nodes = [node for node in first.nodes if all(stamp and node in stamp.nodes for stamp in stamps)]
        stored = first.replace(nodes=nodes)
    sources = rung.record.setup.source_names
    state = State(sources=sorted(sources), stored=stored, retry=_handled_retry(world))
    return do(CreateRevision(rung.record, state, next_number(world)))


def forget(world: World, revision: Revision) -> Step:
    """Drop a revision that never served, so that preflight makes it anew."""
    if replica_set := world.observed.replica_sets.get(revision.id):
        return Step((DeleteReplicaSet(replica_set),), _REMAKING)
    # A finished Job would give its old report again.
    checked_by = revision.state.jobs.get(CheckJob.kind, "")
    step = do(DeleteJob(checked_by)) if checked_by in world.observed.jobs else retire(world, [revision])
    return step | waiting(_REMAKING)


def _predates_a_fix(world: World, revision: Revision) -> bool:
    """It is stuck, its engine never ran, and the settings that it was made with have since changed."""
    record = revision.record
    outdated = record.defaults != world.site.pod_defaults or record.hub_token != world.spec.hf_token_secret_ref
    has_run = revision.state.promotion or any(pod.started_at for pod in world.pods_of(revision.id))
    # Forgetting takes several passes, and the first one ends the stall.
    ready = world.resource.status.condition(ConditionType.READY)
    is_stuck = world.resource.status.holds(ConditionType.STALLED) or (ready and ready.reason == _REMAKING.reason)
    return bool(outdated and is_stuck and not has_run)


def _preflight(world: World) -> Step:
    if forbidden := forbidden_by_the_site(world):
        return waiting(_CHECKING.held_by(forbidden, world))
    request = CheckJob(world.setup, _pinned_commits(world), world.resource.retry, node_with_the_sources(world))
    if report := message_of(world, request).check:
        return record_report(world, report, job_name(world, request))
    return run_job(world, request, _CHECKING)


def forbidden_by_the_site(world: World) -> Obstacle | None:
    """No Job is built from such a spec."""
    if world.site.allow_host_path or not (fields := _ways_onto_the_node(world.setup)):
        return None
    message = (
        f"This cluster does not allow hostPath volumes, nor other ways onto a node. Remove {'; '.join(fields[:8])}."
        " Or have allowHostPath set for the site."
    )
    return Obstacle("HostPathNotAllowed", message)


def node_with_the_sources(world: World) -> str | None:
    """A ReadWriteOnce claim that an engine has mounted can be read only on that engine's node."""
    for revision in world.revisions:
        setup = revision.record.setup
        if {*setup.source_claims, claim_name_of(world, setup)} & set(world.setup.source_claims):
            for pod in world.pods_of(revision.id):
                if world.is_open(pod.node):
                    return pod.node
    return None


def _ways_onto_the_node(setup: Setup) -> list[str]:
    in_template = host_access(setup.pod_template) if setup.pod_template else []
    return ["storage.hostPath", *in_template] if setup.storage.host_path else in_template


def _pinned_commits(world: World) -> dict[str, str]:
    """A branch is resolved once. A retry resolves it again, except for a target that has served."""
    if world.retry_is_pending:
        holders = {"target": world.promoted, "drafter": []}
    else:
        passed = [revision for revision in world.revisions if not revision.refused]
        # An edit is made to the checkpoint that passed, and not to a later one that did not.
        chosen = [revision for revision in passed if not revision.state.checkpoint or _has_passed(revision.state)]
        good = [revision for revision in world.promoted if revision.state.good]
        holders = {"target": [*world.promoted, *passed], "drafter": good if follow_interval(world) else chosen + passed}
    commits = {}
    for role, source in world.setup.sources.items():
        holder = next((r for r in holders[role] if source_name(role, source) in r.state.sources), None)
        known = [getattr(holder.record, role).commit] if holder else []
        if role == "target" or not world.retry_is_pending:
            known[:0] = filter(None, (each.commits.get(source_name(role, source)) for each in world.unrecorded))
        if known and isinstance(source.location, HubRepo):
            commits[role] = known[0]
    return commits


def record_report(world: World, report: CheckReport, job: str, *, as_checkpoint: bool = False) -> Step:
    record = Record(
        setup=world.setup.with_method(report.method),
        target=report.target,
        drafter=report.drafter,
        num_speculative_tokens=report.num_speculative_tokens,
        drafter_config=report.drafter_config,
        usable_fallbacks=report.usable_fallbacks,
        fallback_drafter=report.fallback_drafter,
        defaults=world.site.pod_defaults,
        hub_token=world.spec.hf_token_secret_ref,
    )
    known = world.revision(record.id) or _good_twin(world, record)
    state = known.state if known else State()
    if state.rejection and world.retry_is_pending:
        state = reopened(state)
    if not (report.ok or state.good or state.rejection):
        state = state.replace(rejection=refusal(world, record, report.findings))
    state = state.replace(
        sources=sorted({*state.sources, *world.setup.source_names}),
        findings=report.findings,
        retry=world.resource.retry,
        jobs=state.jobs | {CheckJob.kind: job},
        checkpoint=_standing_as_checkpoint(state, as_checkpoint),
    )
    number = next_number(world)
    write = UpdateRevision(known, state, number) if known else CreateRevision(record, state, number)
    return Step((write,), jobs=(job,))


def _good_twin(world: World, record: Record) -> Revision | None:
    """While a branch is followed, not even a retry restarts an engine for a new model card."""
    if not (record.drafter and follow_interval(world)):
        return None
    twin = with_same_content(world, record.target.commit, record.drafter.commit, record.drafter.content)
    return twin if twin and twin.state.good else None


def _standing_as_checkpoint(state: State, is_followed: bool) -> Checkpoint | None:
    if is_followed:
        return Checkpoint.JUDGED if state.rejection else Checkpoint.OFFERED
    return Checkpoint.JUDGED if _has_passed(state) else None


def _has_passed(state: State) -> bool:
    return state.good and state.checkpoint is Checkpoint.JUDGED


def _handled_retry(world: World) -> str | None:
    return None if world.retry_is_pending else world.resource.retry


def next_number(world: World) -> int:
    return world.revisions[0].number + 1 if world.revisions else 1
