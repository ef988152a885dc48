"""Decides when spec.suspend takes effect. A pod that a cutover has stopped is replaced first."""

from dflash_operator.rollout.model.world import World


def is_paused(world: World) -> bool:
    return world.spec.suspend and not _is_mid_cutover(world)


def _is_mid_cutover(world: World) -> bool:
    """Whether too few pods answer, and it takes the operator to bring one into service."""
    if not world.promoted or sum(pod.gets_traffic for pod in world.pods) >= world.spec.replicas:
        return False
    sets = [each for each in world.observed.replica_sets.values() if each.replicas]
    is_incoming = any(each.takeover or not each.serving for each in sets) or any(not p.serving for p in world.pods)
    # A good revision that returns could still fail to start.
    is_returning = not world.promoted[0].state.good and any(each.revision != world.promoted[0].id for each in sets)
    return is_incoming or is_returning
