"""Says which pods to scrape, and runs the checks on each good revision that has pods."""

import re
from dataclasses import dataclass

from dflash_operator.guard.floors import floors_of
from dflash_operator.guard.watch import Reading
from dflash_operator.rollout.model.jobs import job_name
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.plan import WatchOrder
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Step
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.thresholds import limits_for
from dflash_operator.rollout.stages.guard.acceptance import AcceptanceCheck
from dflash_operator.rollout.stages.guard.decision import Decision, why_only_reported
from dflash_operator.rollout.stages.guard.failures import FailureCheck
from dflash_operator.rollout.stages.guard.speed import check_speed, speed_order

# Such options let an engine stop drafting under load, as disable_by_batch_size does.
_DRAFTS_BY_LOAD = re.compile("batch.size|adaptive")


@dataclass(frozen=True)
class GuardResult:
    order: WatchOrder
    reading: Reading
    step: Step
    alarm: Obstacle | None


def guard(world: World, targets: Targets) -> list[GuardResult]:
    has_pods = {pod.revision for pod in world.observed.pods}
    return [_guard(world, targets, revision) for revision in world.good if revision.id in has_pods]


def _guard(world: World, targets: Targets, revision: Revision) -> GuardResult:
    limits = limits_for(world, targets, revision)
    key = f"{revision.id}/{revision.state.promotion}/{limits}"
    reading = world.observed.readings.get(key, Reading())
    acceptance = AcceptanceCheck(world, revision, reading, limits)
    failures = FailureCheck(world, revision, reading).decide()
    drafting = acceptance.decide() if revision.speculates else Decision()
    speed = speed_order(world, targets, revision)
    slowness = check_speed(world, revision, speed, reading.speed)

    urls = {pod.name: pod.url for pod in world.pods_of(revision.id) if pod.gets_traffic and pod.url}
    # The trial's prompts are not live traffic.
    retrial = acceptance.retrial
    job = world.observed.jobs.get(job_name(world, retrial)) if retrial else None
    on_trial = retrial.url if retrial and job and job.running else None
    hangs_only = frozenset(name for name, url in urls.items() if url == on_trial or not revision.speculates)
    engine = revision.record.setup.engine_name
    order = WatchOrder(key, revision.id, engine, floors_of(*limits), urls, hangs_only, _always_drafts(revision), speed)
    step = Step() if why_only_reported(world) else failures.step | drafting.step | slowness.step
    return GuardResult(order, reading, step, failures.alarm or drafting.alarm or slowness.alarm)


def _always_drafts(revision: Revision) -> bool:
    chosen = revision.record.setup.speculation
    has_scheduled_zeros = any(entry.tokens == 0 for entry in chosen.tokens_by_concurrency or ())
    pauses = has_scheduled_zeros or any(map(_DRAFTS_BY_LOAD.search, chosen.extra_options or {}))
    return revision.method != "ngram" and not pauses
