import pytest
from pydantic import ValidationError

from dflash_operator.api.monitor import THRESHOLDS, MonitorGuard, MonitorSpec
from dflash_operator.api.spec import Guard
from tests.invalid_monitors import INVALID, SELECTOR, VALID


@pytest.mark.parametrize("spec", VALID)
def test_a_sound_spec_is_read_whole(spec):
    assert spec.items() <= MonitorSpec.model_validate(spec).to_json().items()


@pytest.mark.parametrize("case", INVALID)
def test_a_mistake_is_refused_with_what_to_write(case):
    spec, advice = INVALID[case]
    with pytest.raises(ValidationError, match=advice):
        MonitorSpec.model_validate(spec)


@pytest.mark.parametrize("key", ["!app", "a,b", "app in (a)", ""])
def test_a_key_cannot_change_the_meaning_of_the_selector(key):
    with pytest.raises(ValidationError, match="is not a label's key"):
        MonitorSpec.model_validate({"selector": {"matchLabels": {key: "a"}}})


def test_the_selector_is_written_as_kubectl_takes_it():
    terms = [
        {"key": "model", "operator": "In", "values": ["a", "b"]},
        {"key": "role", "operator": "NotIn", "values": ["router"]},
        {"key": "gpu", "operator": "Exists"},
        {"key": "test", "operator": "DoesNotExist"},
    ]
    spec = MonitorSpec.model_validate({"selector": SELECTOR["selector"] | {"matchExpressions": terms}})
    assert str(spec.selector) == "app=my-vllm,model in (a,b),role notin (router),gpu,!test"


def test_only_the_thresholds_have_defaults_and_they_are_a_deployments():
    assert MonitorGuard().model_dump(exclude_none=True) == Guard().model_dump(include=THRESHOLDS, exclude_none=True)


def test_what_a_monitor_does_not_do_is_named():
    guard = MonitorGuard(minAcceptanceLength=2, minSpeedup=1.2, patience="5m", mode="Enforce")
    assert guard.not_in_effect == ["guard.minSpeedup", "guard.patience", "guard.mode"]
    assert MonitorGuard(mode="Observe").not_in_effect == []
