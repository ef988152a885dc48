"""What to do next."""

from collections.abc import Iterator
from typing import NamedTuple

from dflash_operator.api import names
from dflash_operator.api.status import ConditionType, Phase
from dflash_operator.cli.plugin.resource import Outcome, ResourceView


class Advice(NamedTuple):
    action: str
    command: str | None = None


def next_steps(resource: ResourceView, flags: str) -> list[Advice]:
    """Suggest what to do. `flags` make a suggested command reach the same cluster and namespace."""
    commands = _Commands(resource.name, flags)
    steps = [*_for_the_outcome(resource, commands), *_for_the_conditions(resource, commands)]
    return steps or [Advice("Nothing needs doing.")]


class _Commands:
    def __init__(self, name: str, flags: str) -> None:
        ours = f"{flags} -l {names.DEPLOYMENT_LABEL}={name}"
        self.watch = f"kubectl dflash status {name} {flags} --watch"
        self.history = f"kubectl dflash history {name} {flags}"
        self.retry = f"kubectl dflash retry {name} {flags} --watch"
        self.children = f"kubectl get pods,jobs,pvc {ours}"
        self.jobs = f"kubectl get jobs {ours}"
        self.scale = f"kubectl scale {names.SHORT_NAME} {name} {flags} --replicas=1"
        self.resume = (
            f"""kubectl patch {names.SHORT_NAME} {name} {flags} --type=merge -p '{{"spec":{{"suspend":false}}}}'"""
        )


def _for_the_outcome(resource: ResourceView, commands: _Commands) -> Iterator[Advice]:
    match resource.outcome:
        case Outcome.PENDING if resource.edit_is_pending or resource.status.phase != Phase.CHECKING:
            yield Advice("Wait for the operator. If this lasts, check that it runs and watches this namespace.")
            yield Advice("Follow the rollout.", commands.watch)
        case Outcome.PENDING | Outcome.PROGRESSING:
            yield Advice("Follow the rollout.", commands.watch)
        case Outcome.REJECTED:
            yield Advice("Fix the spec and apply it. Applying the same spec again changes nothing.")
            yield Advice("If the cause was outside the spec and is fixed, try again.", commands.retry)
            yield Advice("The full reports are the logs of the Jobs.", commands.jobs)
        case Outcome.STALLED:
            yield Advice("Fix the cause above. Nothing was rejected, and the rollout goes on by itself.")
            yield Advice("See what is stuck.", commands.children)
        case Outcome.READY if resource.status.phase == Phase.SCALED_TO_ZERO:
            yield Advice("Start it when the GPUs are free.", commands.scale)


def _for_the_conditions(resource: ResourceView, commands: _Commands) -> Iterator[Advice]:
    status = resource.status
    if resource.spec.get("suspend"):
        yield Advice("Resume it: while it is suspended, nothing is rolled out or back.", commands.resume)
    troubled = {trouble.type for trouble in resource.troubles}
    if ConditionType.DEGRADED in troubled:
        yield Advice("Live acceptance is too low: compare the revisions, or lower the threshold.", commands.history)
    if ConditionType.GUARDED in troubled:
        yield Advice("Let the operator reach the engine pods' port: until then, a collapse goes unseen.")
    if ConditionType.FOLLOWING in troubled:
        yield Advice("Fix what keeps new checkpoints out. The last good one serves meanwhile.")
    if resource.rejected_checkpoint:
        yield Advice("The next checkpoint is tried by itself. Compare those so far.", commands.history)
    if resource.outcome is Outcome.READY and any(finding.severity == "warning" for finding in status.findings):
        yield Advice("Review preflight's warnings.")
