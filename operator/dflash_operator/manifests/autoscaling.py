"""The pods of the two Jobs that only sleep: one asks an autoscaler for a node, and one keeps it from removing one."""

from dflash_operator.api.model import Json
from dflash_operator.manifests import pods
from dflash_operator.manifests.placement import engine_spec
from dflash_operator.rollout.model.jobs import KeepNodeJob, PlaceholderJob
from dflash_operator.rollout.model.world import World

KEEP_THE_NODE = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}

# The operator deletes these Jobs. This limit is for when it is down.
_LONGEST_SLEEP_SECONDS = 6 * 3600
_DECIDES_THE_NODE = ("nodeSelector", "affinity", "runtimeClassName", "resourceClaims", "schedulerName")


def placeholder_pod(world: World, request: PlaceholderJob) -> Json:
    """Build a pod that the scheduler and the autoscalers treat as they would the engine's."""
    engine = engine_spec(world, request.revision, None)
    spec = sleeping_pod(world, request) | {key: engine[key] for key in _DECIDES_THE_NODE if key in engine}
    spec["containers"][0]["resources"] = engine["containers"][0].get("resources", {})
    # They limit the nodes, and a new claim is bound. The kubelet attaches none, since no container mounts them.
    return spec | {"volumes": [volume for volume in engine["volumes"] if "persistentVolumeClaim" in volume]}


def sleeping_pod(world: World, request: PlaceholderJob | KeepNodeJob) -> Json:
    sleep = pods.tool(request.kind, world.site.job_image, ["sleep"], [str(_LONGEST_SLEEP_SECONDS)], [], [])
    # As a container's first process, sleep ignores SIGTERM.
    return pods.pod_spec(world.site, pods.Volumes(), egress=False, containers=[sleep], terminationGracePeriodSeconds=0)
