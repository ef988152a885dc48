"""What status, history and retry do."""

import argparse
import sys
from collections.abc import Callable
from datetime import UTC, datetime

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.values import parse_duration
from dflash_operator.cli.plugin.advice import next_steps
from dflash_operator.cli.plugin.arguments import kubectl_flags
from dflash_operator.cli.plugin.cluster import Cluster
from dflash_operator.cli.plugin.failure import Failure, Mistake
from dflash_operator.cli.plugin.history_text import recount
from dflash_operator.cli.plugin.kubeconfig import log_in
from dflash_operator.cli.plugin.resource import Outcome, ResourceView
from dflash_operator.cli.plugin.status_text import describe, overview
from dflash_operator.cli.plugin.terminal import show, show_json
from dflash_operator.cli.plugin.watching import follow

_ENDINGS = {
    Outcome.READY: (ExitStatus.FINE, None),
    Outcome.REJECTED: (ExitStatus.NEGATIVE_VERDICT, "the spec was rejected, and is not in service"),
    Outcome.STALLED: (ExitStatus.COULD_NOT_FIND_OUT, "the rollout is stalled, and has no verdict yet"),
    Outcome.SUSPENDED: (ExitStatus.COULD_NOT_FIND_OUT, "the resource is suspended, so the rollout cannot go on"),
    Outcome.PROGRESSING: (ExitStatus.COULD_NOT_FIND_OUT, "the time ran out, but the rollout goes on"),
    Outcome.PENDING: (ExitStatus.COULD_NOT_FIND_OUT, "the time ran out before the operator answered"),
}


def on_the_cluster(options: argparse.Namespace, command: Callable[[argparse.Namespace, Cluster], ExitStatus]) -> int:
    try:
        _refuse_clashing_options(options)
        return command(options, Cluster(log_in(options.kubeconfig, options.context), options.namespace))
    except Failure as failure:
        if options.output == "json":
            show_json({"fault": failure.fault.to_json()})
        show([f"error: {failure}"], sys.stderr)
        return failure.status


def status(options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    if options.name is None:
        return _list(options, cluster)
    resource = cluster.get(options.name)
    if options.watch:
        return _watch(options, cluster, resource)
    _report(options, resource, resource.outcome)
    return ExitStatus.FINE


def history(options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    resource = cluster.get(options.name)
    if options.output == "json":
        show_json(_identity(resource) | {"history": resource.written_status.get("history", [])})
    elif resource.status.history:
        show(recount(resource.status.history))
    else:
        show([f"{resource.namespace}/{resource.name} has no revision yet: preflight makes the first."], sys.stderr)
    return ExitStatus.FINE


def retry(options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    token = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    resource = cluster.annotate(options.name, {names.RETRY_ANNOTATION: token})
    lines = [f"Asked to retry {resource.namespace}/{resource.name}."]
    if resource.spec.get("suspend"):
        lines.append("It is suspended, so nothing happens until spec.suspend is false.")
    elif resource.headline and resource.headline.status == "True" and not resource.edit_is_pending:
        lines.append("Its spec is not rejected. Preflight runs again, and rolls out the drafter if that has changed.")
    if options.watch:
        _say(options, " ".join(lines))
        return _watch(options, cluster, resource)
    if options.output == "json":
        show_json(_identity(resource) | {"retry": token})
    else:
        flags = kubectl_flags(options, resource.namespace)
        show([*lines, f"Follow it with: kubectl dflash status {resource.name} {flags} --watch"])
    return ExitStatus.FINE


def _refuse_clashing_options(options: argparse.Namespace) -> None:
    given = vars(options)
    if given.get("timeout") and not options.watch:
        raise Mistake("WrongUsage", "--timeout limits a watch: add --watch")
    if given.get("watch") and not options.name:
        raise Mistake("WrongUsage", "--watch follows one resource: give its name")
    if given.get("all_namespaces") and options.name:
        raise Mistake("WrongUsage", "-A lists resources: leave out the name, or give its namespace with -n")


def _list(options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    resources = cluster.list(everywhere=options.all_namespaces)
    if options.output == "json":
        show_json({"items": [_as_json(options, resource, resource.outcome) for resource in resources]})
    elif resources:
        show(overview(resources, with_namespaces=options.all_namespaces))
    else:
        where = "any namespace" if options.all_namespaces else f"namespace {cluster.namespace}; -A looks in all"
        show([f"No {names.KIND} in {where}."], sys.stderr)
    return ExitStatus.FINE


def _watch(options: argparse.Namespace, cluster: Cluster, first: ResourceView) -> ExitStatus:
    seconds = parse_duration(options.timeout or "0").total_seconds()
    resource, outcome = follow(cluster, first, seconds, lambda news: _say(options, news))
    if options.output == "text" and resource is not first:
        show([""])
    _report(options, resource, outcome)
    exit_status, complaint = _ENDINGS[outcome]
    if complaint:
        show([f"error: {resource.namespace}/{resource.name}: {complaint}"], sys.stderr)
    return exit_status


def _say(options: argparse.Namespace, news: str) -> None:
    show([f"{datetime.now(UTC):%H:%M:%S}Z  {news}"], sys.stderr if options.output == "json" else sys.stdout)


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
