"""The dashboards' JSON, as the chart ships it."""

import json
import re

from testbed.harness.chart import CHART


def dashboard(name):
    return json.loads((CHART / "dashboards" / f"{name}.json").read_text())


def queries(name):
    """Return a dashboard's queries by (title, refId). An annotation has no refId."""
    board = dashboard(name)
    of_panels = {(p["title"], t["refId"]): t["expr"] for p in board["panels"] for t in p.get("targets", ())}
    return of_panels | {(mark["name"], None): mark["expr"] for mark in board["annotations"].get("list", ())}


def filled_in(query, **variables):
    """Fill in a query's variables as Grafana does. A variable that is not given is an error."""
    return re.sub(r"\$([a-z_]+)", lambda found: variables[found[1]], query)
