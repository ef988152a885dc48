"""What a monitor finds wrong with the engines, for the Degraded condition. It never acts on any of it."""

from collections.abc import Iterator, Sequence

from dflash_operator.api import reasons
from dflash_operator.api.monitor import WatchedTemplate
from dflash_operator.api.status import ConditionType
from dflash_operator.monitor.pods import SelectedPod
from dflash_operator.monitor.scene import Scene
from dflash_operator.monitor.templates import describe_fall
from dflash_operator.rollout.policy.crashes import STEADY_AFTER
from dflash_operator.rollout.status.conditions import ConditionState

_ONLY_REPORTED = "A monitor only reports this."


def degraded_of(scene: Scene, templates: Sequence[WatchedTemplate]) -> ConditionState:
    for reason, message in _alarms(scene, templates):
        return ConditionState(True, reason, f"{message} {_ONLY_REPORTED}")
    return ConditionState(False, "NoBreach")


def _alarms(scene: Scene, templates: Sequence[WatchedTemplate]) -> Iterator[tuple[str, str]]:
    """Yield each reason and message, the most urgent first."""
    pods = scene.listing.pods
    for pod in pods:
        if hang := scene.reading(pod.template).guard.hung_pods.get(pod.name):
            yield reasons.ENGINE_HUNG, f"{_naming(pod)}: {hang.summary}."
        elif _keeps_crashing(scene, pod):
            advice = f"Read kubectl logs --previous {pod.name}."
            yield reasons.ENGINE_CRASHED, f"{_naming(pod)}: the engine keeps crashing, and last {pod.crash}. {advice}"
    for each in templates:
        if each.pods and each.breach:
            found = f"Template {each.hash} of {each.workload}: {each.breach.message}"
            yield each.breach.reason, f"{found} {_blame(each)}".rstrip()
    for pod in pods:
        if breach := scene.reading(pod.template).guard.bad_pods.get(pod.name):
            yield "BadPod", f"{_naming(pod)} drafts badly while others do not: {breach.summary}."


def _blame(template: WatchedTemplate) -> str:
    if (effect := template.rollout) is None or effect.fell:
        return describe_fall(template)
    return (
        f"Its rollout did not clearly lower acceptance: it began at length {effect.after.length:.2f}, after"
        f" {effect.before.length:.2f} with template {effect.previous}. Look for a change in the traffic."
    )


def _keeps_crashing(scene: Scene, pod: SelectedPod) -> bool:
    """A pod with no probe is ready between its crashes, so only an answer shows that they are over."""
    if pod.crash is None or (pod.started_at and scene.now >= pod.started_at + STEADY_AFTER):
        return False
    if not pod.ready:
        return True
    if reading := scene.reading_of(pod):
        return reading.engine is None and not reading.is_other
    before = scene.previous.condition(ConditionType.DEGRADED, "True")
    return pod.url is not None and before is not None and before.reason == reasons.ENGINE_CRASHED


def _naming(pod: SelectedPod) -> str:
    return f"Pod {pod.name} of template {pod.template} on node {pod.node}"
