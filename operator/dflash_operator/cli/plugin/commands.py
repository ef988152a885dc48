"""The status, history and retry commands."""

import argparse
import asyncio
import sys
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.values import parse_duration
from dflash_operator.cli.plugin.advice import next_steps
from dflash_operator.cli.plugin.arguments import kubectl_flags
from dflash_operator.cli.plugin.cluster import Cluster
from dflash_operator.cli.plugin.history_text import recount
from dflash_operator.cli.plugin.resource import Outcome, ResourceView
from dflash_operator.cli.plugin.status_text import describe, overview
from dflash_operator.cli.plugin.terminal import show, show_json
from dflash_operator.cli.plugin.watching import follow
from dflash_operator.cli.reporting import give_up
from dflash_operator.kube.client import ApiError
from dflash_operator.kube.kubeconfig import log_in
from dflash_operator.models.faults import FaultError, InputError

_ENDINGS = {
    Outcome.READY: (ExitStatus.FINE, None),
    Outcome.REJECTED: (ExitStatus.NEGATIVE_VERDICT, "the spec was rejected, and is not in service"),
    Outcome.STALLED: (ExitStatus.COULD_NOT_FIND_OUT, "the rollout is stalled, and has no verdict yet"),
    Outcome.SUSPENDED: (ExitStatus.COULD_NOT_FIND_OUT, "the resource is suspended, so the rollout cannot go on"),
    Outcome.PROGRESSING: (ExitStatus.COULD_NOT_FIND_OUT, "the watch timed out, but the rollout goes on"),
    Outcome.PENDING: (ExitStatus.COULD_NOT_FIND_OUT, "the watch timed out before the operator answered"),
}


def run_on_cluster(
    options: argparse.Namespace, command: Callable[[argparse.Namespace, Cluster], Awaitable[int]]
) -> int:
    async def run(cluster: Cluster) -> int:
        async with cluster:
            return await command(options, cluster)

    try:
        _refuse_clashing_options(options)
        return asyncio.run(run(Cluster(log_in(options.kubeconfig, options.context), options.namespace)))
    except FaultError as error:
        return give_up(options, error)
    except ApiError as error:  # the certificates could not be loaded
        return give_up(options, FaultError(error.reason, str(error)))


async def status(options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    if options.name is None:
        return await _list(options, cluster)
    resource = await cluster.get(options.name)
    if options.watch:
        return await _watch(options, cluster, resource)
    _report(options, resource, resource.outcome)
    return ExitStatus.FINE


async def history(options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    resource = await cluster.get(options.name)
    if options.output == "json":
        show_json(_identity(resource) | {"history": resource.written_status.get("history", [])})
    elif resource.status.history:
        show(recount(resource.status.history))
    else:
        show([f"{resource.namespace}/{resource.name} has no revision yet: preflight must pass first."], sys.stderr)
    return ExitStatus.FINE


async def retry(options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    token = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    resource = await cluster.annotate(options.name, {names.RETRY_ANNOTATION: token})
    lines = [f"Asked to retry {resource.namespace}/{resource.name}."]
    if resource.spec.get("suspend"):
        lines.append("It is suspended, so nothing happens until spec.suspend is false.")
    elif resource.ready and resource.ready.status == "True" and not resource.edit_is_pending:
        lines.append("Its spec is not rejected. Preflight runs again, and rolls out the drafter if that has changed.")
    if options.watch:
        _show_progress(options, " ".join(lines))
        return await _watch(options, cluster, resource)
    if options.output == "json":
        show_json(_identity(resource) | {"retry": token})
    else:
        flags = kubectl_flags(options, resource.namespace)
        show([*lines, f"Follow it with: kubectl dflash status {resource.name} {flags} --watch"])
    return ExitStatus.FINE


def _refuse_clashing_options(options: argparse.Namespace) -> None:
    given = vars(options)
    if given.get("timeout") and not options.watch:
        raise InputError("WrongUsage", "--timeout limits a watch: add --watch")
    if given.get("watch") and not options.name:
        raise InputError("WrongUsage", "--watch follows one resource: give its name")
    if given.get("all_namespaces") and options.name:
        raise InputError("WrongUsage", "-A lists resources: leave out the name, or give its namespace with -n")


async def _list(options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    resources = await cluster.list(everywhere=options.all_namespaces)
    if options.output == "json":
        show_json({"items": [_as_json(options, resource, resource.outcome) for resource in resources]})
    elif resources:
        show(overview(resources, with_namespaces=options.all_namespaces))
    else:
        where = "any namespace" if options.all_namespaces else f"namespace {cluster.namespace}; -A looks in all"
        show([f"No {names.KIND} in {where}."], sys.stderr)
    return ExitStatus.FINE


async def _watch(options: argparse.Namespace, cluster: Cluster, first: ResourceView) -> ExitStatus:
    seconds = parse_duration(options.timeout or "0").total_seconds()
    resource, outcome = await follow(cluster, first, seconds, lambda progress: _show_progress(options, progress))
    if options.output == "text" and resource is not first:
        show([""])
    _report(options, resource, outcome)
    exit_status, complaint = _ENDINGS[outcome]
    if complaint:
        show([f"error: {resource.namespace}/{resource.name}: {complaint}"], sys.stderr)
    return exit_status


def _show_progress(options: argparse.Namespace, progress: str) -> None:
    show([f"{datetime.now(UTC):%H:%M:%S}Z  {progress}"], sys.stderr if options.output == "json" else sys.stdout)


def _report(options: argparse.Namespace, resource: ResourceView, outcome: Outcome) -> None:
    if options.output == "json":
        show_json(_as_json(options, resource, outcome))
    else:
        show(describe(resource, next_steps(resource, kubectl_flags(options, resource.namespace))))


def _as_json(options: argparse.Namespace, resource: ResourceView, outcome: Outcome) -> Json:
    steps = next_steps(resource, kubectl_flags(options, resource.namespace))
    return _identity(resource) | {
        "outcome": outcome,
        "next": [step._asdict() for step in steps],
        "status": resource.written_status,
    }


def _identity(resource: ResourceView) -> Json:
    return {"namespace": resource.namespace, "name": resource.name, "generation": resource.generation}
