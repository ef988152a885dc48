"""What makes a new revision, and so restarts the engine."""

import pytest

from dflash_operator.rollout.model.setup import Setup
from testbed.simulation import spec


def revision_id(*arguments, commits=("t", "d"), **changes):
    return Setup.of(spec(*arguments, **changes)).with_method("dflash").revision_id(*commits)


def test_the_id_of_a_spec_never_changes_between_releases():
    assert revision_id() == "c4111cc2ee"


@pytest.mark.parametrize(
    "change",
    [
        {"replicas": 3},
        {"suspend": True},
        {"guard": {"minAcceptanceLength": 3}},
        {"trial": {"minSpeedup": 1}},
        {"rollout": {"strategy": "Replace"}},
        {"storage": {"size": "1Ti", "retainPolicy": "Delete"}},
        {"hfTokenSecretRef": {"name": "hub", "key": "token"}},
        {"speculation": {"method": "dflash", "fallbacks": []}},
        {"speculation": {"extraOptions": {}, "fallbacks": [{"method": "ngram"}]}, "engine": {"abilities": []}},
        {"engine": {"extraArgs": [], "resources": {}}, "podTemplate": {}, "servedModelNames": []},
        {"target": {"uri": "https://huggingface.co/acme/target", "revision": "t"}},
    ],
)
def test_these_edits_restart_nothing(change):
    assert revision_id(**change) == revision_id()


def test_these_edits_each_make_a_revision():
    changes = [
        {},
        {"commits": ("t2", "d")},
        {"commits": ("t", "d2")},
        {"servedModelNames": ["a"]},
        {"speculation": {"numSpeculativeTokens": 3}},
        {"speculation": {"method": "none"}},
        {"speculation": {"method": "eagle3"}},
        {"speculation": {"extraOptions": {"budget": 32}}},
        {"speculation": {"fallbacks": [{"method": "eagle3", "drafter": {"uri": "acme/eagle"}}]}},
        {"engine": {"image": "other"}},
        {"engine": {"name": "sglang"}},
        {"engine": {"abilities": ["MixedLayers"]}},
        {"gpu": {"product": ""}},
        {"gpu": {"count": 0}},
        {"storage": {"claimName": "mine"}},
        {"podTemplate": {"spec": {"hostIPC": True}}},
    ]
    assert len({revision_id(**change) for change in changes}) == len(changes)


def test_removing_a_config_key_is_an_override_too():
    plain = spec()
    removing = plain.replace(drafter=plain.drafter.replace(config_overrides={"rope_scaling": None}))
    assert Setup.of(removing).revision_id("t", "d") != revision_id()
