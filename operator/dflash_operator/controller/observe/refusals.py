"""Names the setting to change when the API server refuses a pod. It gives its cause only as text."""

import re

from dflash_operator.api.names import GPU_RESOURCE

_LIMIT_RANGE = re.compile(
    r"(maximum|minimum) \S+ usage per|limit to request ratio|must be less than or equal to \S+ limit"
)


def with_advice(refusal: str, resources_field: str) -> str:
    if re.search(rf"exceeded quota: [^,]*, requested: \S*{GPU_RESOURCE}", refusal):
        advice = "Raise the namespace's ResourceQuota, or lower gpu.count or replicas."
    elif re.search("exceeded quota|failed quota", refusal):
        advice = f"Set {resources_field} to fit the namespace's ResourceQuota, or change the quota."
    elif _LIMIT_RANGE.search(refusal):
        advice = f"Set {resources_field}, with requests and limits, to fit the namespace's LimitRange."
    else:
        return refusal
    return f"{refusal.rstrip('.')}. {advice}"
