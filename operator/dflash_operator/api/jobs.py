"""`spec.jobs` and `site.jobs`: what users may set on the operator's Jobs."""

from dflash_operator.api.model import UserModel
from dflash_operator.api.pod_template import Labels
from dflash_operator.api.resources import Resources
from dflash_operator.api.values import ObjectName


class JobSettings(UserModel):
    labels: Labels | None = None
    """More labels on each Job and its pod, such as Kueue's queue name or a mesh's switch for its sidecar."""
    annotations: dict[str, str] | None = None
    """More annotations on each Job and its pod."""
    resources: Resources | None = None
    """CPU and memory of each container. It replaces the default: requests of 100m and 256Mi, limits of 4 and 2Gi."""
    service_account_name: ObjectName | None = None
    """By default the engine pod's. Its token for the API server is not mounted. Its cloud role, if it has one, reads
    s3:// models that have no secretRef."""

    def over(self, defaults: "JobSettings") -> "JobSettings":
        """Fill in the site's defaults. Labels and annotations merge by key."""
        return self.replace(
            labels=(defaults.labels or {}) | (self.labels or {}),
            annotations=(defaults.annotations or {}) | (self.annotations or {}),
            resources=self.resources or defaults.resources,
            service_account_name=self.service_account_name or defaults.service_account_name,
        )
