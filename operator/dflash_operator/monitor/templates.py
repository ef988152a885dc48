"""Keeps each template's figures and breach, and compares a new template with the one before it."""

from collections.abc import Sequence
from datetime import UTC, datetime

from dflash_operator.api.monitor import RolloutEffect, StandingBreach, WatchedTemplate
from dflash_operator.guard.counters import rounded
from dflash_operator.guard.diagnosis import describe_positions
from dflash_operator.guard.floors import is_missed
from dflash_operator.guard.watch import Reading
from dflash_operator.monitor.pods import SelectedPod
from dflash_operator.monitor.scene import Scene
from dflash_operator.monitor.watch import TemplateReading, floors_for

# Both lengths are of a few dozen requests, so a smaller drop may be chance, unless it ends in a breach.
_CLEAR_DROP = 0.3
_MOST_WITHOUT_PODS = 8


def templates_of(scene: Scene) -> list[WatchedTemplate]:
    """Return the templates, newest first."""
    known, groups = _remembered(scene), scene.listing.by_template()
    present = [_with_reading(_identify(pods, known), scene.reading(name)) for name, pods in groups.items()]
    gone = [_without_pods(each, present) for each in known if each.hash not in groups]
    # Times have whole seconds. Of two that began in the same one, the template that was listed first is the newer.
    rank = {each.hash: number for number, each in enumerate(known, 1)}
    ordered = sorted([*present, *gone], key=lambda each: (-each.since.timestamp(), rank.get(each.hash, 0)))
    compared = [_with_rollout(each, ordered[at + 1 :], scene) for at, each in enumerate(ordered)]
    return _worth_keeping(compared)


def describe_fall(template: WatchedTemplate) -> str:
    """Say that acceptance fell with the template's rollout. Empty if it did not."""
    effect = template.rollout
    if not (effect and effect.fell):
        return ""
    return (
        f"Acceptance fell when this rollout began, at {template.since:%Y-%m-%d %H:%M} UTC: from length"
        f" {effect.before.length:.2f} (rate {effect.before.rate:.1%}) with template {effect.previous} to"
        f" {effect.after.length:.2f} (rate {effect.after.rate:.1%}) with {template.hash}."
    )


def _remembered(scene: Scene) -> list[WatchedTemplate]:
    if scene.previous.selector != str(scene.spec.selector):
        return []
    # A breach was judged by the thresholds of its time.
    return [each.replace(breach=None) if scene.spec_has_changed else each for each in scene.previous.templates]


def _identify(pods: Sequence[SelectedPod], known: Sequence[WatchedTemplate]) -> WatchedTemplate:
    first = min(pods, key=lambda pod: pod.created_at)
    siblings = [each for each in known if each.workload == first.workload]
    same = next((each for each in siblings if each.hash == first.template), None)
    # A template that returns after a newer one, as with `kubectl rollout undo`, is a new rollout.
    if same and (same.pods or same is siblings[0]):
        return same.replace(pods=len(pods))
    return WatchedTemplate(hash=first.template, workload=first.workload, since=first.created_at, pods=len(pods))


def _without_pods(template: WatchedTemplate, present: Sequence[WatchedTemplate]) -> WatchedTemplate:
    """A rollout that was aborted is nothing to compare with: the next one follows the template that stayed."""
    is_aborted = any(each.workload == template.workload and each.since < template.since for each in present)
    return template.replace(pods=0, reference=None if is_aborted else template.reference)


def _with_reading(template: WatchedTemplate, reading: TemplateReading) -> WatchedTemplate:
    live = reading.guard.acceptance and rounded(reading.guard.acceptance)
    return template.replace(
        engine=next((pod.engine for pod in reading.pods.values() if pod.engine), template.engine),
        acceptance=live or template.acceptance,
        reference=live.replace(per_position=[]) if live and reading.opening else template.reference,
        breach=_breach(template.breach, reading.guard),
    )


def _breach(standing: StandingBreach | None, reading: Reading) -> StandingBreach | None:
    """Keep a breach until good requests disprove it, also across a restart of the operator."""
    if reading.recovered:
        return None
    if standing or not (found := reading.breach):
        return standing
    evidence = f"over {found.basis or f'{found.requests} live requests'}, {found.summary}."
    return StandingBreach(
        reason=found.reason,
        message=f"{evidence} {describe_positions(found.acceptance)}".rstrip(),
        since=datetime.fromtimestamp(int(found.at), UTC),
    )


def _with_rollout(template: WatchedTemplate, older: Sequence[WatchedTemplate], scene: Scene) -> WatchedTemplate:
    """Compare the template's first requests, once. A later fall is not the rollout's doing."""
    effect, opening = template.rollout, scene.reading(template.hash).opening
    previous = next((each for each in older if each.workload == template.workload and each.reference), None)
    if not effect and opening and previous and previous.reference:
        after = rounded(opening).replace(per_position=[])
        is_clear = after.length <= (1 - _CLEAR_DROP) * previous.reference.length
        effect = RolloutEffect(previous=previous.hash, before=previous.reference, after=after, fell=is_clear)
    if effect and template.breach:
        floors = floors_for(scene.spec)
        crossed = any(is_missed(each, effect.after) and not is_missed(each, effect.before) for each in floors)
        effect = effect.replace(fell=effect.fell or crossed)
    return template.replace(rollout=effect)


def _worth_keeping(templates: Sequence[WatchedTemplate]) -> list[WatchedTemplate]:
    """Of a workload's templates that have no pods, keep the last one, and the last one with figures."""
    last: dict[tuple[str, bool], str] = {}
    for each in templates:
        if not each.pods and (each.workload, True) not in last:
            last.setdefault((each.workload, each.reference is not None), each.hash)
    kept = list(last.values())[:_MOST_WITHOUT_PODS]
    return [each for each in templates if each.pods or each.hash in kept]
