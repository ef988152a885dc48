"""The chart's monitoring objects, as Helm renders them."""

import json
import re

import pytest

from dflash_operator.controller.problems import Problem
from testbed.harness.chart import CHART, HelmError, render
from testbed.harness.dashboards import dashboard
from testbed.harness.prometheus import GROUP, KINDS

WITH_THE_KINDS = [f"--api-versions={GROUP}/v1/{kind}" for kind in KINDS]
RUNBOOK = CHART.parents[1] / "docs" / "runbook.md"


def of_kind(kind, objects):
    return [each for each in objects if each["kind"] == kind]


def rules(objects):
    [rule] = of_kind("PrometheusRule", objects)
    return {each["alert"]: each for group in rule["spec"]["groups"] for each in group["rules"]}


def dashboards(objects):
    return [each for each in of_kind("ConfigMap", objects) if "grafana_dashboard" in each["metadata"]["labels"]]


@pytest.mark.parametrize(
    ("enabled", "options", "count"),
    [("auto", [], 0), ("auto", WITH_THE_KINDS, 3), (True, [], 3), (False, WITH_THE_KINDS, 0)],
)
def test_the_prometheus_operators_kinds_are_used_where_they_exist_or_are_asked_for(enabled, options, count):
    objects = render({"monitoring": {part: {"enabled": enabled} for part in ("podMonitors", "alerts")}}, *options)
    assert sum(each["kind"] in KINDS for each in objects) == count


def test_helm_3_and_4_agree():
    assert render(None, *WITH_THE_KINDS, major=3) == render(None, *WITH_THE_KINDS, major=4)


def test_the_dashboards_reach_the_sidecar_unchanged():
    shipped = {key: json.loads(text) for each in dashboards(render()) for key, text in each["data"].items()}
    assert shipped == {f"dflash-{name}.json": dashboard(name) for name in ("fleet", "deployment")}
    assert dashboards(render({"monitoring": {"dashboards": {"enabled": False}}})) == []


def test_every_problem_has_an_alert_and_every_alert_its_entry_in_the_runbook():
    url = "https://wiki.example.com/runbook"
    alerts = rules(render({"monitoring": {"alerts": {"runbookUrl": url}}}, *WITH_THE_KINDS))
    assert alerts.keys() == {f"DFlash{problem}" for problem in (*Problem, "OperatorDown")}
    assert set(re.findall(r"^## (DFlash\w+)$", RUNBOOK.read_text(), re.MULTILINE)) == alerts.keys()
    for name, alert in alerts.items():
        assert alert["annotations"]["runbook_url"] == f"{url}#{name.lower()}"
        row = f"| [{name}](#{name.lower()}) | {alert['labels']['severity']} | {alert['for']} |"
        assert row in RUNBOOK.read_text()


def test_a_sites_choices_reach_the_objects():
    monitoring = {
        "labels": {"release": "kps"},
        "alerts": {
            "labels": {"team": "ml: serving"},
            "job": 'a "job"',
            "rules": {"DFlashStalled": {"enabled": False}, "DFlashRolledBack": {"for": "1h", "severity": "info"}},
        },
        "dashboards": {"namespace": "grafana", "annotations": {"grafana_folder": "ML"}},
    }
    objects = render({"namespaces": ["a", "b"], "monitoring": monitoring}, *WITH_THE_KINDS)

    assert [each["metadata"]["labels"]["release"] for each in objects if each["kind"] in KINDS] == ["kps"] * 3
    selectors = [each["spec"].get("namespaceSelector") for each in of_kind("PodMonitor", objects)]
    assert selectors == [None, {"matchNames": ["a", "b"]}]
    alerts = rules(objects)
    assert "DFlashStalled" not in alerts
    assert alerts["DFlashRolledBack"]["for"] == "1h"
    assert alerts["DFlashRolledBack"]["labels"] == {"severity": "info", "team": "ml: serving"}
    assert all(r'job="a \"job\""' in alert["expr"] for alert in alerts.values())
    places = [(each["metadata"]["namespace"], each["metadata"]["annotations"]) for each in dashboards(objects)]
    assert places == [("grafana", {"grafana_folder": "ML"})] * 2


def test_with_every_alert_turned_off_the_list_is_empty():
    off = {f"DFlash{problem}": {"enabled": False} for problem in (*Problem, "OperatorDown")}
    assert rules(render({"monitoring": {"alerts": {"rules": off}}}, *WITH_THE_KINDS)) == {}


@pytest.mark.parametrize(
    ("monitoring", "named"),
    [
        ({"alerts": {"rules": {"DFlashStaled": {"enabled": False}}}}, "DFlashStaled"),
        ({"alerts": {"rules": {"DFlashStalled": {"for": "10 minutes"}}}}, "for"),
        ({"alerts": {"labels": {"my-team": "ml"}}}, "my-team"),
        ({"podMonitors": {"interval": 30}}, "interval"),
        ({"podMonitors": {"enabled": "yes"}}, "enabled"),
    ],
)
def test_a_mistaken_value_is_refused_by_name(monitoring, named):
    with pytest.raises(HelmError, match=f"[/']{named}'"):
        render({"monitoring": monitoring})
