"""The dashboards as Grafana reads them."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from hack.monitoring import deployment, fleet


def files() -> dict[str, str]:
    return {"fleet.json": _as_json(fleet.build()), "deployment.json": _as_json(deployment.build())}


def _as_json(builder: Dashboard) -> str:
    board = builder.build()
    # Links to a panel name it by its id.
    for number, panel in enumerate(board.panels or (), 1):
        panel.id_val = number
    return JSONEncoder(sort_keys=True, indent=2).encode(board) + "\n"
