"""Which of a resource's labels its children get, and how the operator remembers what it gave them.

A child also carries what other controllers and people put there. So the operator notes its own entries in an
annotation, as `kubectl apply` does, and removes only those.
"""

from collections.abc import Collection, Mapping

from pydantic import ValidationError

from dflash_operator.api import names
from dflash_operator.api.model import Json, Model

APPLIED_ANNOTATION = f"{names.GROUP}/applied"

# A GitOps tool would take a child with one of these for its own, and prune it because it is not in Git.
_OWNERSHIP_LABELS = (names.MANAGED_BY_LABEL, "app.kubernetes.io/instance")
_OWNERSHIP_DOMAINS = (
    *("argoproj.io", "fluxcd.io", "helm.sh", "k14s.io", "objectset.rio.cattle.io", "fleet.cattle.io"),
    *("configmanagement.gke.io", "configsync.gke.io", "applyset.kubernetes.io"),
)
# These switch on a queue or a sidecar, or steer Kubernetes itself. On an engine, that needs a trial: see podTemplate.
_BEHAVIOUR_LABELS = ("controller-uid", "job-name", "pod-template-hash")
_BEHAVIOUR_DOMAINS = ("kubernetes.io", "k8s.io", "x-k8s.io", "istio.io", "linkerd.io", "kuma.io")
_DESCRIPTIVE_DOMAIN = "app.kubernetes.io"


class Applied(Model):
    """What the operator has set on a child because the user asked for it."""

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    service_type: str | None = None

    @classmethod
    def noted_on(cls, child: Json) -> "Applied":
        note = child["metadata"].get("annotations", {}).get(APPLIED_ANNOTATION)
        try:
            return cls.model_validate_json(note) if note else _NOTHING
        except ValidationError:
            return _NOTHING

    def added_to(self, metadata: Json) -> Json:
        """Add the entries and their note to a new object's metadata. Those that it already has win."""
        if self == _NOTHING:
            return metadata
        return metadata | {field: entries | metadata.get(field, {}) for field, entries in self._entries().items()}

    def patch_for(self, child: Json) -> Json:
        """Build the merge patch of a child's metadata that sets these entries and removes the earlier ones."""
        earlier, patch = self.noted_on(child)._entries(), {}
        for field, entries in self._entries().items():
            current, desired = child["metadata"].get(field, {}), dict.fromkeys(earlier[field]) | entries
            if changes := {key: value for key, value in desired.items() if current.get(key) != value}:
                patch[field] = changes
        return patch

    def has_reached(self, child: Json) -> bool:
        """Whether the child was given these labels and still has them. A value that a webhook rewrote counts."""
        return self.noted_on(child) == self and self.labels.keys() <= child["metadata"].get("labels", {}).keys()

    def _entries(self) -> dict[str, dict[str, str]]:
        note = {} if self == _NOTHING else {APPLIED_ANNOTATION: self.model_dump_json(exclude_defaults=True)}
        return {"labels": self.labels, "annotations": self.annotations | note}


_NOTHING = Applied()


def inherited(labels: Mapping[str, str], overridden: Collection[str] = ()) -> Applied:
    """Return what a child gets of its resource's labels, without the keys that a closer setting gives it."""
    return Applied(labels={key: labels[key] for key in sorted(labels) if _is_passed_on(key) and key not in overridden})


def _is_passed_on(key: str) -> bool:
    if key in (names.COMPONENT_LABEL, *_OWNERSHIP_LABELS, *_BEHAVIOUR_LABELS):
        return False
    domain = key.rpartition("/")[0]
    withheld = (names.GROUP, *_OWNERSHIP_DOMAINS, *_BEHAVIOUR_DOMAINS)
    return domain == _DESCRIPTIVE_DOMAIN or not any(f".{domain}".endswith(f".{each}") for each in withheld)
