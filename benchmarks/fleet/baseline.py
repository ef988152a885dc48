"""`python -m benchmarks.fleet.baseline` is bare kopf: it watches what the operator has kopf watch, and no more."""

import asyncio
import os
from pathlib import Path
from typing import Any

import kopf
import yaml

from dflash_operator.kube import kinds


@kopf.on.login()
def log_in(**_: Any) -> kopf.ConnectionInfo:
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    return kopf.ConnectionInfo(
        server=cluster["server"],
        ca_path=cluster["certificate-authority"],
        certificate_path=user["client-certificate"],
        private_key_path=user["client-key"],
    )


async def ignore(**_: Any) -> None:
    pass


if __name__ == "__main__":
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    for kind in kinds.WATCHED:
        kopf.on.event(kind.api_version, kind.plural, id=kind.plural)(ignore)
    for kind in kinds.CHILDREN:
        settings.watching.label_selectors[kind.api_version, kind.plural] = kinds.OURS
    asyncio.run(kopf.operator(settings=settings, clusterwide=True, standalone=True))
