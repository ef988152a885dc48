"""Runs panels' transformations and field formats with Grafana's own library, @grafana/data, in Node."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from testbed.cache import cache_entry
from testbed.local_cluster.binaries import install_from_conda_forge

NODE_VERSION = "22.22.3"

_HERE = Path(__file__).parent
_MANIFESTS = ("package.json", "package-lock.json")


def display(panels):
    """Return {column: [text of each cell]} for each (panel, results). `results` has Prometheus' series by refId."""
    cases = [{"panel": panel, "frames": _table_frames(results)} for panel, results in panels]
    programs = install_from_conda_forge(f"node-{NODE_VERSION}", [f"nodejs=={NODE_VERSION}"])
    env = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    env["NODE_PATH"] = str(_install(programs, env) / "node_modules")
    done = subprocess.run(
        [programs / "node", _HERE / "display.cjs"], input=json.dumps(cases), env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _table_frames(results):
    """Do what Grafana's Prometheus data source does for the format `table`: one frame a query, one column a label."""
    results = {reference: series for reference, series in results.items() if series}
    frames = []
    for reference, series in results.items():
        labels = sorted({label for found, _ in series for label in found})
        fields = [
            {"name": "Time", "type": "time", "values": [0] * len(series)},
            *(
                {"name": name, "type": "string", "values": [found.get(name, "") for found, _ in series]}
                for name in labels
            ),
            {
                "name": f"Value #{reference}" if len(results) > 1 else "Value",
                "type": "number",
                "values": [value for _, value in series],
            },
        ]
        frames.append({"refId": reference, "fields": fields})
    return frames


def _install(programs, env):
    pins = hashlib.sha256((_HERE / "package-lock.json").read_bytes()).hexdigest()[:12]
    with cache_entry(f"grafana-data-{pins}") as (folder, is_complete):
        if not is_complete:
            folder.mkdir(exist_ok=True)
            for name in _MANIFESTS:
                shutil.copy(_HERE / name, folder)
            subprocess.run([programs / "npm", "ci", "--ignore-scripts", "--no-audit"], cwd=folder, env=env, check=True)
    return folder
