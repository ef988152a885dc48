"""Completes the names of resources and revisions from the cluster."""

import argparse
import asyncio

from dflash_operator.api.text import harmless
from dflash_operator.cli.plugin.arguments import names_a_monitor
from dflash_operator.cli.plugin.cluster import Cluster
from dflash_operator.kube.client import ApiError
from dflash_operator.kube.kubeconfig import log_in
from dflash_operator.models.faults import FaultError

_PATIENCE_SECONDS = 2


def ask_cluster(options: argparse.Namespace, action: argparse.Action, prefix: str) -> dict[str, str]:
    """Return the candidates with their descriptions. A fault gives none, since a message would garble the prompt."""

    async def ask(cluster: Cluster) -> dict[str, str]:
        async with cluster, asyncio.timeout(_PATIENCE_SECONDS):
            if action.metavar == "NAME":
                return await _names(cluster, prefix)
            return await _revisions(cluster, options.name, good_only=action.dest == "to") if options.name else {}

    try:
        found = asyncio.run(ask(Cluster(log_in(options.kubeconfig, options.context), options.namespace)))
    except (FaultError, ApiError, TimeoutError):
        return {}
    return {harmless(candidate): harmless(description) for candidate, description in found.items()}


async def _names(cluster: Cluster, prefix: str) -> dict[str, str]:
    kind = prefix[: prefix.find("/") + 1]
    listed = await cluster.list(everywhere=False, monitors=names_a_monitor(prefix))
    return {kind + each.name: each.status.phase or "" for each in listed}


async def _revisions(cluster: Cluster, name: str, *, good_only: bool) -> dict[str, str]:
    entries = [each for each in (await cluster.get(name)).status.history if each.outcome == "Good" or not good_only]
    return {entry.revision: f"{entry.outcome}, {entry.method}" for entry in entries}
