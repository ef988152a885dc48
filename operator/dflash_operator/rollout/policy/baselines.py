"""When to measure a revision's baseline, which is the same setup with no speculation, and which stored one fits."""

from dflash_operator.api.names import GPU_PRODUCT_LABEL
from dflash_operator.api.reports import TrialReport
from dflash_operator.api.spec import Fallback
from dflash_operator.engines.base import without_flags
from dflash_operator.engines.registry import PROFILES
from dflash_operator.guard.speedup import compare
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.model.revision import Baseline, BaselineAttempt, Record, Revision
from dflash_operator.rollout.model.setup import digest
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets


def needs_baseline(world: World, targets: Targets, candidate: Revision) -> bool:
    """Whether to measure it now. That comes before the candidate starts, so that the two can take turns on the GPUs."""
    attempt = attempt_of(candidate)
    if not _could_have_one(world, targets, candidate) or attempt.is_over:
        return False
    if attempt.trial:
        return True
    wanted = _engine_of(candidate.record), _settings_of(world, candidate)
    if any((each.engine, each.settings) == wanted for each in _stored(world)):
        return False
    if attempt.uses_serving_pod or _has_replicas(world, baseline_record(candidate).id):
        return True
    return not _has_replicas(world, candidate.id) and _is_affordable(world, targets)


def second_attempt(
    world: World, targets: Targets, candidate: Revision, pod: Pod, report: TrialReport
) -> BaselineAttempt | None:
    """Measure it after all, when the candidate's trial has shown that there is room, or that the prompts are new."""
    first = attempt_of(candidate)
    is_missing = report.passed and report.levels and not baseline_for(world, candidate, pod, report)
    is_possible = _could_have_one(world, targets, candidate) and _is_affordable(world, targets)
    if is_missing and is_possible and not (first.trial or first.engine_failed):
        return BaselineAttempt(verdicts=first.verdicts, trial=_trial_hash(world, pod, report))
    return None


def attempt_of(revision: Revision) -> BaselineAttempt:
    attempt, verdicts = revision.state.baseline_attempt, revision.state.verdicts
    return attempt if attempt and attempt.verdicts == verdicts else BaselineAttempt(verdicts=verdicts)


def baseline_record(candidate: Revision) -> Record:
    record = candidate.record
    return record.stand_in(
        setup=record.setup.falling_back_to(Fallback(method="none")),
        drafter=None,
        drafter_config={},
        num_speculative_tokens=None,
        fallback_drafter=None,
        baseline_of=candidate.id,
    )


def serving_without_speculation(world: World, candidate: Revision) -> tuple[Revision, Pod] | None:
    """Find a pod in service that runs what the baseline would."""
    alike = (r for r in world.good if not r.speculates and _engine_of(r.record) == _engine_of(candidate.record))
    return next(((each, pod) for each in alike for pod in world.pods_of(each.id) if pod.gets_traffic), None)


def as_baseline(world: World, revision: Revision, pod: Pod, report: TrialReport) -> Baseline | None:
    if not (report.passed and report.levels):
        return None
    engine, settings = _engine_of(revision.record), _settings_of(world, revision)
    return Baseline(engine=engine, settings=settings, trial=_trial_hash(world, pod, report), levels=report.levels)


def baseline_for(world: World, revision: Revision, pod: Pod, report: TrialReport) -> Baseline | None:
    """Find a stored baseline that this trial can be compared with. A revision with no speculation is its own."""
    if not revision.speculates:
        return as_baseline(world, revision, pod, report)
    if world.spec.trial.baseline == "Never":
        return None
    wanted, levels = (_engine_of(revision.record), _trial_hash(world, pod, report)), trial_levels(world, revision)
    usable = [
        each
        for each in _stored(world)
        if (each.engine, each.trial) == wanted and any(level.concurrency == levels[0] for level in each.levels)
    ]
    return max(usable, key=lambda each: len(compare(report.levels, each.levels)), default=None)


def trial_levels(world: World, revision: Revision) -> tuple[int, ...]:
    return world.spec.trial.levels(revision.record.setup.engine.max_num_seqs)


def _trial_hash(world: World, pod: Pod, report: TrialReport) -> str:
    node = world.observed.nodes.get(pod.node or "")
    return digest([report.prompts_digest, node.labels.get(GPU_PRODUCT_LABEL) if node else None])


def _could_have_one(world: World, targets: Targets, revision: Revision) -> bool:
    """A rollback never waits for a baseline."""
    is_wanted = world.spec.trial.baseline != "Never" and world.spec.replicas > 0
    return is_wanted and revision.speculates and revision is targets.candidate


def _is_affordable(world: World, targets: Targets) -> bool:
    if world.spec.trial.baseline == "Always" or not world.promoted:
        return True
    return targets.stable is not None and world.serves_in_full(targets.stable)


def _has_replicas(world: World, revision_id: str) -> bool:
    replica_set = world.observed.replica_sets.get(revision_id)
    return replica_set is not None and replica_set.replicas > 0


def _stored(world: World) -> list[Baseline]:
    return [revision.state.baseline for revision in world.revisions if revision.state.baseline]


def _engine_of(record: Record) -> str:
    """Hash what decides the time of a step with no speculation."""
    setup, defaults = record.setup, record.defaults
    arguments = without_flags(PROFILES[setup.engine_name].free_flags, setup.engine.extra_args or ())
    engine = setup.engine.replace(
        name=setup.engine_name,
        image=record.image,
        extra_args=arguments,
        version=None,
        abilities=None,
        api_key_secret_ref=None,
        reasoning_parser=None,
        tool_call_parser=None,
    )
    # In a mixed pool, the hash of the trial tells the products apart.
    product = None if setup.gpu.products else defaults.gpu_product
    gpu = {"product": product, "count": defaults.gpu_count} | setup.gpu.to_json()
    return digest([record.target.commit, engine.to_json(), gpu])


def _settings_of(world: World, revision: Revision) -> str:
    trial = world.spec.trial
    prompts = trial.prompts_config_map_ref and trial.prompts_config_map_ref.to_json()
    return digest([prompts, trial.max_tokens, trial_levels(world, revision)])
