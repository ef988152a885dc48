import pytest

from dflash_operator.api import names
from dflash_operator.manifests.inheritance import APPLIED_ANNOTATION, inherited

WITHHELD = {
    "Flux": ["kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"],
    "Argo CD": ["app.kubernetes.io/instance", "argocd.argoproj.io/instance"],
    "Helm": ["app.kubernetes.io/managed-by", "helm.sh/chart"],
    "kapp": ["kapp.k14s.io/app", "kapp.k14s.io/association"],
    "Fleet": ["objectset.rio.cattle.io/hash"],
    "ApplySet": ["applyset.kubernetes.io/part-of", "applyset.k8s.io/part-of"],
    "Config Sync": ["configsync.gke.io/declared-version", "configmanagement.gke.io/system"],
    "the operator": [names.SERVING_LABEL, names.DEPLOYMENT_LABEL, names.COMPONENT_LABEL],
    "Kueue": ["kueue.x-k8s.io/queue-name"],
    "meshes": ["sidecar.istio.io/inject", "istio.io/dataplane-mode", "kuma.io/sidecar-injection"],
    "Kubernetes": ["service.kubernetes.io/service-proxy-name", "batch.kubernetes.io/job-name", "controller-uid"],
}


@pytest.mark.parametrize("keys", WITHHELD.values(), ids=WITHHELD)
def test_labels_that_track_ownership_or_change_behaviour_are_withheld(keys):
    passed_on = dict.fromkeys(["team", "app", "app.kubernetes.io/name", "notfluxcd.io/name", "a.io/helm.sh"], "x")
    assert inherited(passed_on | dict.fromkeys(keys, "x")).labels == passed_on


def test_a_child_of_a_resource_with_no_labels_is_as_it_was_in_the_first_release():
    child = {"metadata": {"labels": {"by": "hand"}}}
    nothing = inherited({"kustomize.toolkit.fluxcd.io/name": "apps"})
    assert (nothing.added_to(child["metadata"]), nothing.patch_for(child)) == (child["metadata"], {})
    assert nothing.has_reached(child)


def test_only_what_the_operator_set_is_removed():
    child = {"metadata": inherited({"team": "a", "tier": "1"}).added_to({"labels": {"by": "hand"}})}
    assert inherited({"team": "b"}).patch_for(child)["labels"] == {"team": "b", "tier": None}
    assert inherited({}).patch_for(child) == {
        "labels": {"team": None, "tier": None},
        "annotations": {APPLIED_ANNOTATION: None},
    }


def test_a_lost_label_is_restored_but_there_is_no_fight_over_a_value():
    labels = inherited({"team": "ML"})
    metadata = labels.added_to({})
    assert labels.has_reached({"metadata": metadata | {"labels": {"team": "ml"}}})
    assert not labels.has_reached({"metadata": metadata | {"labels": {}}})


@pytest.mark.parametrize("note", ["", "{", "[]", '{"labels": 1}'])
def test_a_damaged_note_is_written_again(note):
    labels, child = inherited({"team": "a"}), {"metadata": {"annotations": {APPLIED_ANNOTATION: note}}}
    assert labels.patch_for(child) == labels.added_to({})
