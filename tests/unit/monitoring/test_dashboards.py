"""The dashboards' JSON. tests/e2e/test_monitoring.py runs its queries and transformations."""

import itertools
import json
import re

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models import prometheus
from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from dflash_operator.controller.gauges import GAUGES
from dflash_operator.controller.metrics import COUNTERS
from dflash_operator.engines.registry import QUERIES
from testbed.harness.dashboards import dashboard, queries

each_dashboard = pytest.mark.parametrize("name", ["fleet", "deployment"])


# The sidecar provisions files in the classic format, which every version of Grafana reads.
@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
@each_dashboard
def test_the_sdks_models_read_it_and_lose_nothing(name):
    register_default_plugins()
    model = Dashboard.from_json(dashboard(name))
    assert json.loads(JSONEncoder().encode(model)) == dashboard(name)
    for panel in (each for each in model.panels if isinstance(each, Panel)):
        assert not isinstance(panel.options, dict), f"the SDK knows no panel of the type {panel.type_val}"
        assert {type(target) for target in panel.targets} == {prometheus.Dataquery}


@each_dashboard
def test_the_panels_fill_the_grid_without_overlap_and_say_what_they_show(name):
    panels = dashboard(name)["panels"]
    cells = [
        cell
        for box in (panel["gridPos"] for panel in panels)
        for cell in itertools.product(range(box["y"], box["y"] + box["h"]), range(box["x"], box["x"] + box["w"]))
    ]
    assert sorted(cells) == list(itertools.product(range(len(cells) // 24), range(24)))
    assert len({panel["id"] for panel in panels}) == len({panel["title"] for panel in panels}) == len(panels)
    assert all(panel["description"] for panel in panels if panel["type"] != "row")


@each_dashboard
def test_everything_follows_the_variables(name):
    board = dashboard(name)
    assert [variable["name"] for variable in board["templating"]["list"]] == ["datasource", "namespace", "resource"]
    assert set(re.findall(r'"datasource": \{[^}]*"uid": "(.*?)"', json.dumps(board))) == {"${datasource}"}
    of_resources = {*GAUGES, *COUNTERS, *(series.name for engine in QUERIES.values() for series in engine.series)}
    for query in queries(name).values():
        for metric, matchers in re.findall(r"([\w:]+)(\{.*?\})?", query):
            assert metric not in of_resources or ("$namespace" in matchers and "$resource" in matchers), query


@each_dashboard
def test_the_speed_up_comes_first(name):
    assert dashboard(name)["panels"][0]["title"] == "Speed-up"


@each_dashboard
def test_a_table_fits_a_laptops_screen(name):
    tables = [panel for panel in dashboard(name)["panels"] if panel["type"] == "table"]
    assert tables
    for panel in tables:
        columns = len(panel["transformations"][-1]["options"]["renameByName"])
        # A window of 1,280 pixels, less Grafana's docked menu and the margins.
        assert columns * panel["fieldConfig"]["defaults"]["custom"]["minWidth"] <= 1280 - 300 - 50


def test_the_fleets_rows_lead_to_the_other_dashboard():
    links = re.findall(r'"url": "(/d/[^"]*)"', json.dumps(dashboard("fleet")))
    assert len(links) == 2
    for link in links:
        assert link.startswith(f"/d/{dashboard('deployment')['uid']}?")
        assert re.findall(r"var-(\w+)=", link) == ["namespace", "resource"]
