"""Checks models that are in an archive, whose headers cannot be read until it is fetched and unpacked.

Preflight's first report only pins such models. A provisional record gets them into the store, and preflight runs again
there. That record is not in the history and gets no pod, so nothing starts or stops before the second report.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from dflash_operator.api import reasons
from dflash_operator.api.reports import CheckReport
from dflash_operator.api.status import Phase
from dflash_operator.rollout.model.actions import CreateRevision, DeleteRevision
from dflash_operator.rollout.model.jobs import CheckJob, job_name
from dflash_operator.rollout.model.revision import Record, State
from dflash_operator.rollout.model.step import Progress, Step, do, message_of, run_job
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.placement import ready_place
from dflash_operator.rollout.stages.fetch import fetch_models
from dflash_operator.rollout.stages.remaking import check_again

_CHECKING = Progress(Phase.CHECKING, "Checking", "Preflight is checking the fetched models' files.")


@dataclass(frozen=True)
class Check:
    """How far preflight has come."""

    step: Step
    report: CheckReport | None = None
    job: str = ""
    """The Job that gave the report."""
    state: State = field(default_factory=State)
    """What a new revision starts with."""


def check_after_fetch(world: World, request: CheckJob, record: Record, pinned_by: str) -> Check:
    """Fetch a record's models, and repeat the request on them. `pinned_by` is the Job of the first report."""
    record = record.replace(provisional=True)
    revision = world.revision(record.id)
    if revision is None:
        create = CreateRevision(record, State(jobs={CheckJob.kind: pinned_by}), world.next_number)
        return Check(do(create))
    place = ready_place(world, revision)
    if place is None:
        return Check(fetch_models(world, revision))
    commits = {role: model.commit for role, model in record.models.items()}
    again = replace(request, commits=commits, node=request.node or place.node, store_of=revision)
    name, message = job_name(world, again), message_of(world, again)
    if message.fault and message.fault.reason == reasons.SOURCE_CHANGED:
        return Check(check_again(world, revision))
    if message.check and message.check.deferred:
        # The store has lost the models again.
        return Check(do(DeleteRevision(revision)))
    kept = Step(jobs=(name, *revision.state.jobs.values()))
    if message.check:
        return Check(kept, message.check, name, revision.state)
    return Check(run_job(world, again, _CHECKING) | kept)


def delete_unused_records(world: World, needed_jobs: Collection[str]) -> Step:
    """Delete a provisional record once nothing waits for the Job that pinned its models."""
    return do(
        *(DeleteRevision(each) for each in world.provisional if each.state.jobs[CheckJob.kind] not in needed_jobs)
    )
