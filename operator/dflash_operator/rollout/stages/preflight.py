"""Runs preflight on the spec and records the result as a revision. It also reopens rejected and outdated ones."""

from dataclasses import replace

from dflash_operator.api import reasons
from dflash_operator.api.host_access import host_access_of
from dflash_operator.api.reports import CheckReport, PinnedModel
from dflash_operator.api.status import Phase
from dflash_operator.api.uri import BucketFolder, ClaimFolder, Location
from dflash_operator.rollout.model.actions import Action, CreateRevision, UpdateRevision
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
from dflash_operator.rollout.policy.verdicts import refusal, reopened
from dflash_operator.rollout.stages.archives import Check, check_after_fetch

_CHECKING = Progress(Phase.CHECKING, "Checking", "Preflight is checking the models' files.")


def check_spec(world: World) -> Step:
    if forbidden := forbidden_host_access(world):
        return waiting(_CHECKING.blocked_by(forbidden, world))
    return run_preflight(world, _pinned_commits(world), _CHECKING)


def run_preflight(world: World, commits: dict[str, str], progress: Progress, *, as_checkpoint: bool = False) -> Step:
    """Check the spec's models, at these commits by role, and record the result as a revision."""
    request = CheckJob(world.setup, commits, world.resource.retry, node_with_the_sources(world))
    check = _check_where_possible(world, request, progress)
    if check.report and check.report.deferred:
        later = check_after_fetch(world, request, _record_of(world, check.report), check.job)
        step = later.step | check.step | waiting(progress)
        check = replace(later, step=_with_known_error(step, check.report))
    if check.report is None:
        return check.step
    # The revision keeps the Job that read the sources. The pod of another would keep the claim from being deleted.
    write = _recorded(world, check.report, check.state, job_name(world, request), as_checkpoint)
    return Step((write,), jobs=check.step.jobs)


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


def _with_known_error(step: Step, deferred: CheckReport) -> Step:
    """Report an error in the arguments at once, since the fetch that comes before the verdict may take long."""
    error = next((each for each in deferred.findings if each.severity == "error"), None)
    if error is None or step.progress is None:
        return step
    message = f"{step.progress.message} It will then be refused: {error.message} {error.fix}"
    return replace(step, progress=replace(step.progress, message=message))


def _check_where_possible(world: World, request: CheckJob, progress: Progress) -> Check:
    """Check the models at their sources, or in the store while a source cannot be read."""
    name, message = job_name(world, request), message_of(world, request)
    if message.check:
        return Check(Step(jobs=(name,)), message.check, name)
    step, offline = run_job(world, request, progress), _from_the_store(world, request)
    if offline is None or not (message.fault or job_name(world, offline) in world.observed.jobs):
        return Check(step)
    # The store makes up for a source that has moved on, so any other fault is the one to report.
    has_moved_on = message.fault is not None and message.fault.reason == reasons.SOURCE_CHANGED
    other, message = job_name(world, offline), message_of(world, offline)
    if message.check:
        return Check(Step(jobs=(name, other)), message.check, other)
    second = run_job(world, offline, progress)
    has_failed = message.fault or (second.progress and second.progress.stalled)
    return Check(step | second if has_failed and not has_moved_on else second | step)


def _from_the_store(world: World, request: CheckJob) -> CheckJob | None:
    """Build the same check on the models that are already fetched, for when a source cannot be read."""
    for holder in (*world.promoted, *world.revisions):
        record, place = holder.record, ready_place(world, holder)
        has_a_model = not record.sizes.keys().isdisjoint(request.commits.values())
        if place and has_a_model and world.keeps_models_of(holder) and record.setup.storage == world.setup.storage:
            commits = dict(request.commits)
            ours, theirs = (each.speculation.fallback_drafter for each in (world.setup, record.setup))
            if record.fallback_drafter and ours and theirs and ours.location == theirs.location:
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
        if known and _can_be_read_again(world, source.location, holder):
            commits[role] = known[0]
    return commits


def _can_be_read_again(world: World, location: Location, holder: Revision | None) -> bool:
    """Whether a version is still to be had once the source has moved on. A folder has only its present content."""
    if isinstance(location, BucketFolder):
        # The store's copy stands in for it. No address names a newer version, so a retry has to bring that in.
        is_stored = holder is None or (holder.state.stored is not None and world.keeps_models_of(holder))
        return is_stored and not world.retry_is_pending
    return not isinstance(location, ClaimFolder)


def _record_of(world: World, report: CheckReport) -> Record:
    def with_digest(model: PinnedModel) -> PinnedModel:
        # A model that was read from the store has none.
        return model.replace(digest=model.digest or world.digest_of(model.commit))

    return Record(
        setup=world.setup.as_checked(report),
        target=with_digest(report.target),
        drafter=report.drafter and with_digest(report.drafter),
        num_speculative_tokens=report.num_speculative_tokens,
        drafter_config=report.drafter_config,
        usable_fallbacks=report.usable_fallbacks,
        fallback_drafter=report.fallback_drafter and with_digest(report.fallback_drafter),
        defaults=world.site.pod_defaults,
        hub_token=world.spec.hf_token_secret_ref,
    )


def _recorded(world: World, report: CheckReport, initial: State, job: str, as_checkpoint: bool) -> Action:
    record = _record_of(world, report)
    known = world.revision(record.id) or _good_duplicate(world, record)
    state = known.state if known else initial if report.ok else State()
    if state.rejection and world.retry_is_pending:
        state = reopened(state)
    if not (report.ok or state.good or state.rejection):
        state = state.replace(rejection=refusal(world, record, report.findings))
    state = state.replace(
        sources=sorted({*state.sources, *record.setup.source_names}),
        findings=report.findings,
        retry=world.resource.retry,
        jobs=state.jobs | {CheckJob.kind: job},
        checkpoint=_checkpoint_mark(state, as_checkpoint),
    )
    number = world.next_number
    return UpdateRevision(known, state, number) if known else CreateRevision(record, state, number)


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
