"""What to do next."""

from collections.abc import Iterator
from typing import NamedTuple

from dflash_operator.api import names
from dflash_operator.api.status import ConditionType, Phase
from dflash_operator.cli.plugin.resource import Outcome, ResourceView
from dflash_operator.controller.problems import Problem, problems_in_service


class Advice(NamedTuple):
    action: str
    command: str | None = None


def next_steps(resource: ResourceView, flags: str) -> list[Advice]:
    """Suggest what to do. `flags` make a suggested command reach the same cluster and namespace."""
    steps = [*_for_the_outcome(resource, flags), *_for_the_conditions(resource, flags)]
    return steps or [Advice("Nothing needs doing.")]


def _for_the_outcome(resource: ResourceView, flags: str) -> Iterator[Advice]:
    subject, ours = f"{resource.name} {flags}", f"{flags} -l {names.DEPLOYMENT_LABEL}={resource.name}"
    follow = Advice("Follow the rollout.", f"kubectl dflash status {subject} --watch")
    match resource.outcome:
        case Outcome.PENDING if resource.edit_is_pending or resource.status.phase != Phase.CHECKING:
            yield Advice("Wait for the operator. If this lasts, check that it runs and watches this namespace.")
            yield follow
        case Outcome.PENDING | Outcome.PROGRESSING:
            yield follow
        case Outcome.REJECTED:
            yield Advice("Fix the spec and apply it. Applying the same spec again changes nothing.")
            retry = f"kubectl dflash retry {subject} --watch"
            yield Advice("If the cause was outside the spec and is fixed, try again.", retry)
            yield Advice("The full reports are the logs of the Jobs.", f"kubectl get jobs {ours}")
        case Outcome.STALLED:
            yield Advice("Fix the cause above. Nothing was rejected, and the rollout goes on by itself.")
            yield Advice("See what is stuck.", f"kubectl get pods,jobs,pvc {ours}")
        case Outcome.READY if resource.status.phase == Phase.SCALED_TO_ZERO:
            yield Advice("Start it when the GPUs are free.", f"kubectl scale {names.SHORT_NAME} {subject} --replicas=1")


def _for_the_conditions(resource: ResourceView, flags: str) -> Iterator[Advice]:
    status, history = resource.status, f"kubectl dflash history {resource.name} {flags}"
    if resource.spec.get("suspend"):
        patch = """--type=merge -p '{"spec":{"suspend":false}}'"""
        resume = f"kubectl patch {names.SHORT_NAME} {resource.name} {flags} {patch}"
        yield Advice("Resume it: while it is suspended, nothing is rolled out or back.", resume)
    troubled = {trouble.type for trouble in resource.troubles}
    problems = problems_in_service(status)
    if Problem.ENGINE_FAILING in problems:
        engines = f"{names.DEPLOYMENT_LABEL}={resource.name},{names.COMPONENT_LABEL}=engine"
        yield Advice("An engine in service is failing: see its pod.", f"kubectl describe pods {flags} -l {engines}")
    elif Problem.LOW_ACCEPTANCE in problems:
        yield Advice("Live acceptance is too low: compare the revisions, or lower the threshold.", history)
    elif Problem.LOW_SPEEDUP in problems:
        yield Advice("Live traffic gains too little from speculation: add replicas, or tune the token count for it.")
    if ConditionType.GUARDED in troubled:
        yield Advice("Let the operator reach the engine pods' port: until then, a collapse goes unseen.")
    if ConditionType.FOLLOWING in troubled:
        yield Advice("Fix what keeps new checkpoints out. The last good one serves meanwhile.")
    if resource.rejected_checkpoint:
        yield Advice("The next checkpoint is tried by itself. Compare those so far.", history)
    if resource.outcome is Outcome.READY and any(finding.severity == "warning" for finding in status.findings):
        yield Advice("Review the warnings above.")
