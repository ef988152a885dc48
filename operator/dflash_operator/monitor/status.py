"""Builds a monitor's status, and the Events for a change of it."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from dflash_operator.api.monitor import MonitorStatus, WatchedTemplate
from dflash_operator.api.status import ConditionType, MeasuredAcceptance
from dflash_operator.monitor.alarms import degraded_of
from dflash_operator.monitor.coverage import NO_READING_YET, Coverage, coverage_of
from dflash_operator.monitor.scene import Scene
from dflash_operator.monitor.templates import describe_fall, templates_of
from dflash_operator.rollout.status.conditions import ConditionState, readiness_of, updated_conditions
from dflash_operator.rollout.status.events import Event, transitions


def monitor_status(scene: Scene) -> MonitorStatus:
    templates, pods = templates_of(scene), scene.listing.pods
    shown = _to_show(templates)
    status = MonitorStatus(
        observed_generation=scene.generation,
        phase=scene.previous.phase,
        conditions=scene.previous.conditions,
        selector=str(scene.spec.selector),
        replicas=len(pods),
        ready_replicas=sum(pod.ready for pod in pods),
        engine=",".join(sorted({each.engine for each in templates if each.pods and each.engine})) or None,
        template=shown and shown.hash,
        acceptance=MeasuredAcceptance(**dict(shown.acceptance), source="Traffic")
        if shown and shown.acceptance
        else None,
        templates=templates,
        not_in_effect=scene.spec.guard.not_in_effect or None,
    )
    status = _with_conditions(status, {ConditionType.DEGRADED: degraded_of(scene, templates)}, scene.now)
    # Until new pods have been read, the last answer stands. Otherwise each restart of the operator would change it.
    coverage = coverage_of(scene, templates) or (NO_READING_YET if scene.spec_has_changed else None)
    if coverage is None:
        return status
    unused = f"These have no effect on a monitor: {', '.join(status.not_in_effect)}." if status.not_in_effect else ""
    sentences = (coverage.message, *(describe_fall(each) for each in templates if each is shown), unused)
    return _covered(status, coverage._replace(message=" ".join(filter(None, sentences))), scene.now)


def blinded(previous: MonitorStatus, generation: int, reason: str, message: str, now: datetime) -> MonitorStatus:
    """Report a fault that keeps the monitor from reading any pod, such as a spec that is not valid."""
    templates = previous.templates
    if generation != previous.observed_generation:
        templates = [each.replace(breach=None) for each in templates]
    status = previous.replace(observed_generation=generation, acceptance=None, templates=templates)
    status = _with_conditions(status, {ConditionType.DEGRADED: ConditionState(None, reason)}, now)
    return _covered(status, Coverage.blind(reason, message), now)


def monitor_events(before: MonitorStatus, after: MonitorStatus) -> Iterator[Event]:
    reported = {(each.hash, each.since) for each in before.templates if describe_fall(each)}
    for each in after.templates:
        if (each.hash, each.since) not in reported and (fall := describe_fall(each)):
            yield Event("AcceptanceFell", f"{each.workload}: {fall}", warning=True)
    # A blind monitor has the same reason in two conditions, and one Event is enough.
    yield from {event.reason: event for event in transitions(before.common, after.common)}.values()


def _to_show(templates: Sequence[WatchedTemplate]) -> WatchedTemplate | None:
    """Choose the template for the status's own figures: one that is in breach, or else the newest that has any."""
    engines = [each for each in templates if each.pods and each.engine]
    return min(engines, key=lambda each: (each.breach is None, each.acceptance is None), default=None)


def _covered(status: MonitorStatus, coverage: Coverage, now: datetime) -> MonitorStatus:
    states = readiness_of(coverage.readiness, coverage.reason, coverage.message)
    return _with_conditions(
        status.replace(phase=coverage.phase), states | {ConditionType.GUARDED: coverage.guarded}, now
    )


def _with_conditions(
    status: MonitorStatus, states: Mapping[ConditionType, ConditionState], now: datetime
) -> MonitorStatus:
    before = status.common
    return status.replace(conditions=updated_conditions(before, states, before, now))
