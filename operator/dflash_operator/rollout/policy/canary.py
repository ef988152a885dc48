"""Whether a canary can run, and in what it can fairly be compared with the stable revision."""

from dflash_operator.api.names import GPU_PRODUCT_LABEL
from dflash_operator.rollout.model.revision import Record, Revision
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.crowding import is_crowded_out
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.trial_checks import way_of_drafting

_KEEP_ROOM = "Keep the GPUs of one more pod spare."


def why_no_canary(world: World, targets: Targets, canary: Revision) -> tuple[str, str] | None:
    """Return the cause, and the fix for the next rollout, if the two revisions cannot share the Service.

    A canary that has begun waits for a pod that is lost, or for a fallback. Otherwise an eviction would promote it.
    """
    stable = targets.stable
    if canary.state.candidacy.canary_since and targets.stable_entry:
        return None
    if stable is None or not targets.is_trusted(stable):
        return "no good revision was in service to compare it with", "Nothing: the guard watches it in service."
    if change := _change_for_clients(stable.record, canary.record):
        return f"{change}, so one of the two would refuse each client", "Roll that change out by itself."
    if not _has_a_node(world, stable):
        return f"revision {stable.id} had no pod left, as happens when there is no room for both", _KEEP_ROOM
    if not _has_a_node(world, canary) and is_crowded_out(world, canary):
        return f"there was no room for it beside revision {stable.id}", _KEEP_ROOM
    return None


def has_comparable_length(stable: Revision, canary: Revision) -> bool:
    """Fewer tokens in a draft, or another method, can give a lower length and yet be faster."""
    is_same_target = stable.record.target.commit == canary.record.target.commit
    return canary.speculates and is_same_target and way_of_drafting(stable) == way_of_drafting(canary)


def has_comparable_speed(world: World, stable: Revision, canary: Revision) -> bool:
    """A larger model or a cheaper GPU is slower by the user's choice, and one node of a mixed pool by chance."""
    ours, theirs, nodes = canary.record, stable.record, world.observed.nodes
    in_use = (nodes[pod.node] for pod in world.pods if pod.node and pod.node in nodes)
    is_one_product = len({node.labels.get(GPU_PRODUCT_LABEL) for node in in_use}) <= 1
    return is_one_product and (ours.target.commit, ours.gpu_count) == (theirs.target.commit, theirs.gpu_count)


def _has_a_node(world: World, revision: Revision) -> bool:
    return any(pod.node for pod in world.pods_of(revision.id))


def _change_for_clients(stable: Record, canary: Record) -> str | None:
    if not set(stable.setup.model_names) <= set(canary.setup.model_names):
        return "it drops a model name that clients may use"
    key = canary.setup.engine.api_key_secret_ref
    return "it has another API key" if key and key != stable.setup.engine.api_key_secret_ref else None
