"""Runs preflight on the spec and records the result as a revision. It also reopens rejected and outdated ones."""

from dataclasses import replace

from dflash_operator.api import reasons
from dflash_operator.api.host_access import host_access_of
from dflash_operator.api.reports import CheckReport
from dflash_operator.api.status import Phase
from dflash_operator.api.uri import HubRepo
from dflash_operator.rollout.model.actions import CreateRevision, DeleteJob, DeleteReplicaSet, UpdateRevision
from dflash_operator.rollout.model.jobs import CheckJob, job_name
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import Checkpoint, Record, Rejection, Revision, State
from dflash_operator.rollout.model.setup import source_name
from dflash_operator.rollout.model.step import Progress, Step, do, message_of, run_job, waiting
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.checkpoints import follow_interval, with_same_content
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.placement import ready_place
from dflash_operator.rollout.policy.retries import retry_time
from dflash_operator.rollout.policy.thresholds import have_changed
from dflash_operator.rollout.policy.tombstones import retire
from dflash_operator.rollout.policy.verdicts import refusal, reopened

_CHECKING = Progress(Phase.CHECKING, "Checking", "Preflight is checking the models' files.")
_REMAKING = Progress(Phase.CHECKING, reasons.REMAKING, "The revision's inputs have changed, so it is checked again.")


def check_spec(world: World) -> Step:
    if forbidden := forbidden_host_access(world):
        return waiting(_CHECKING.blocked_by(forbidden, world))
    request = CheckJob(world.setup, _pinned_commits(world), world.resource.retry, node_with_the_sources(world))
    if report := message_of(world, request).check:
        return record_report(world, report, job_name(world, request))
    step, offline = run_job(world, request, _CHECKING), _from_the_store(world, request)
    if offline is None or not (message_of(world, request).fault or job_name(world, offline) in world.observed.jobs):
        return step
    if report := message_of(world, offline).check:
        # The revision keeps the other Job. This one's pod would keep the claim from being deleted.
        return record_report(world, report, job_name(world, request)) | Step(jobs=(job_name(world, offline),))
    second = run_job(world, offline, _CHECKING)
    has_failed = message_of(world, offline).fault or (second.progress and second.progress.stalled)
    return step | second if has_failed else second | step


def reopen_when_due(world: World, revision: Revision, rejection: Rejection) -> Step:
    """Lift a rejection when a threshold that it was judged by changes, or after guard.retryAfter."""
    state = revision.state
    if have_changed(rejection.thresholds, world.spec):
        return do(UpdateRevision(revision, reopened(state)))
    if (due := retry_time(world, revision)) and world.now >= due:
        return do(UpdateRevision(revision, reopened(state).replace(retries=state.retries + 1)))
    return Step()


def record_stable(world: World, targets: Targets) -> Step:
    """Record the fallback that is to serve. Its models are already checked, so it needs no preflight and no hub."""
    entry = targets.stable_entry
    if entry is None or entry.revision:
        return Step()
    stamps = [origin.state.stored if world.keeps_models_of(origin) else None for origin in entry.origins]
    stored = None
    if (first := stamps[0]) and all(stamp and stamp.volume == first.volume for stamp in stamps):
        nodes = [node for node in first.nodes if all(stamp and node in stamp.nodes for stamp in stamps)]
        stored = first.replace(nodes=nodes)
    handled_retry = None if world.retry_is_pending else world.resource.retry
    state = State(sources=sorted(entry.record.setup.source_names), stored=stored, retry=handled_retry)
    return do(CreateRevision(entry.record, state, world.next_number))


def check_again(world: World, revision: Revision) -> Step:
    """Delete a revision that never served, so that preflight makes it again."""
    if replica_set := world.observed.replica_sets.get(revision.id):
        return Step((DeleteReplicaSet(replica_set),), _REMAKING)
    # A finished Job would give its old report again.
    checked_by = revision.state.jobs.get(CheckJob.kind, "")
    step = do(DeleteJob(checked_by)) if checked_by in world.observed.jobs else retire(world, [revision])
    return step | waiting(_REMAKING)


def forbidden_host_access(world: World) -> Obstacle | None:
    """Report a spec that reaches into the node where the site forbids that. No Job is built from such a spec."""
    if world.site.allow_host_path or not (fields := host_access_of(world.spec.storage, world.spec.pod_template)):
        return None
    message = (
        f"This cluster does not allow hostPath volumes or other access to a node. Remove {'; '.join(fields[:8])}."
        " Or ask an administrator to set site.allowHostPath."
    )
    return Obstacle(reasons.HOST_PATH_NOT_ALLOWED, message)


def node_with_the_sources(world: World) -> str | None:
    """Find the node of an engine that mounts a source's claim: a ReadWriteOnce claim can be read only there."""
    for revision in world.revisions:
        setup = revision.record.setup
        if {*setup.source_claims, world.claim_name_of(setup)} & set(world.setup.source_claims):
            for pod in world.pods_of(revision.id):
                if world.is_open(pod.node):
                    return pod.node
    return None


def _from_the_store(world: World, request: CheckJob) -> CheckJob | None:
    """Build the same check on the models that are already fetched, for when the hub cannot be read."""
    for holder in (*world.promoted, *world.revisions):
        record, place = holder.record, ready_place(world, holder)
        has_a_model = not record.sizes.keys().isdisjoint(request.commits.values())
        if place and has_a_model and world.keeps_models_of(holder) and record.setup.storage == world.setup.storage:
            commits, spare = dict(request.commits), world.setup.speculation.fallback_drafter
            if record.fallback_drafter and record.setup.speculation.fallback_drafter == spare:
                commits["fallback-drafter"] = record.fallback_drafter.commit
            return replace(request, commits=commits, node=request.node or place.node, store_of=holder)
    return None


def _pinned_commits(world: World) -> dict[str, str]:
    """Return the commits to reuse. A branch is resolved once. A retry resolves it again, except a served target."""
    if world.retry_is_pending:
        holders = {"target": world.promoted, "drafter": []}
    else:
        passed = [revision for revision in world.revisions if not revision.refused]
        # An edit applies to the last checkpoint that passed, not to a later one that failed.
        chosen = [revision for revision in passed if not revision.state.checkpoint or _has_passed(revision.state)]
        drafters = world.good if follow_interval(world) else chosen + passed
        holders = {"target": [*world.promoted, *passed], "drafter": drafters}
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
    known = world.revision(record.id) or _good_duplicate(world, record)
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
        checkpoint=_checkpoint_mark(state, as_checkpoint),
    )
    number = world.next_number
    write = UpdateRevision(known, state, number) if known else CreateRevision(record, state, number)
    return Step((write,), jobs=(job,))


def _good_duplicate(world: World, record: Record) -> Revision | None:
    """Find a good revision with the same drafter files, so that a followed branch's new model card restarts nothing."""
    if not (record.drafter and follow_interval(world)):
        return None
    duplicate = with_same_content(world, record.target.commit, record.drafter.commit, record.drafter.content)
    return duplicate if duplicate and duplicate.state.good else None


def _checkpoint_mark(state: State, is_followed: bool) -> Checkpoint | None:
    if is_followed:
        return Checkpoint.JUDGED if state.rejection else Checkpoint.OFFERED
    return Checkpoint.JUDGED if _has_passed(state) else None


def _has_passed(state: State) -> bool:
    return state.good and state.checkpoint is Checkpoint.JUDGED
