"""`python -m hack.capture_release NAME` runs today's operator, and keeps what it stored in the folder NAME."""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from dflash_operator.api.model import Json
from testbed.chaos.story import Story
from testbed.harness.bench import BARE, engine_env, spec, stand_in_platform
from testbed.harness.copies import objects_of
from testbed.harness.deployment import Deployment
from testbed.local_cluster.polling import eventually

SHAPED = {
    "servedModelNames": ["chat"],
    "speculation": {"numSpeculativeTokens": 5, "fallbacks": [{"method": "ngram"}, {"method": "none"}]},
    "engine": {"maxModelLen": 2048, "extraArgs": ["--enforce-eager"], **engine_env(GREETING="hello")},
    "storage": {"accessMode": "ReadWriteMany", "size": "2Gi", "retainPolicy": "Delete"},
    "guard": {"minAcceptanceRate": 0.1, "probation": "2h"},
    "podTemplate": {"metadata": {"labels": {"team": "a"}}},
}


def capture(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as models, stand_in_platform(Path(models)) as benches, benches() as bench:
        story = Story(bench, "rolled-back")
        for act in ("first_deployment", "surge", "rollback_by_the_guard", "rollback_by_the_trial"):
            story.play(act)
        bench.add_node("gpu-2", gpus=8)
        resources = [story.resource]
        for name, changes in {"shaped": SHAPED, "fallen-back": {"drafter": BARE}}.items():
            resources.append(resource := bench.deployment(name))
            resource.apply(spec(trial=None, **changes))
            resource.wait_for("Available")
            resource.wait_for("Guarded")
            resource.wait_for("Reconciling", value="False")
        eventually(lambda: all(map(_has_tidied_up, resources)))
        folder.mkdir()
        for resource in resources:
            _write(folder / f"{resource.name}.json", objects_of(resource))
        _write(folder / "settings", bench.operator.settings)
        with tarfile.open(folder / "store.tar.gz", "w:gz") as archive:
            archive.add(bench.cluster.claim_folder(bench.namespace, "rolled-back-models"), ".")


def _has_tidied_up(resource: Deployment) -> bool:
    return not resource.children("pods", component="fetch")


def _write(path: Path, value: Json | list[Json]) -> None:
    lines = (json.dumps(each, separators=(",", ":")) for each in value) if isinstance(value, list) else None
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n" if lines else json.dumps(value, indent=2) + "\n")


if __name__ == "__main__":
    capture(Path(__file__).parents[1] / "tests" / "released" / sys.argv[1])
