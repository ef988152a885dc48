"""The promote, abort, rollback and restart commands: each writes one annotation, and reports the operator's answer."""

import argparse
from functools import partial

from dflash_operator.api.model import Json
from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.requests import SteeringRequest, Verb
from dflash_operator.cli.plugin.arguments import kubectl_flags
from dflash_operator.cli.plugin.cluster import Cluster
from dflash_operator.cli.plugin.commands import new_token, run_on_cluster
from dflash_operator.cli.plugin.history_text import ACTIONS
from dflash_operator.cli.plugin.reports import ENDINGS, Ending, end_with, report, show_progress, timeout_of
from dflash_operator.cli.plugin.request_endings import ending_of, ending_without_effect
from dflash_operator.cli.plugin.request_subjects import destination_of, subject_of
from dflash_operator.cli.plugin.resource import Outcome, ResourceView
from dflash_operator.cli.plugin.status_text import progress_of
from dflash_operator.cli.plugin.terminal import show
from dflash_operator.cli.plugin.watching import states

ANSWER_SECONDS = 5.0


def run(verb: Verb, options: argparse.Namespace) -> int:
    return run_on_cluster(options, partial(_steer, verb), may_read_by_patch=True)


async def _steer(verb: Verb, options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    before = await cluster.get(options.name)
    revision = subject_of(verb, before, options.revision)
    to = destination_of(before, revision, options.to) if vars(options).get("to") else None
    request = SteeringRequest.about(verb, revision, new_token(), to)
    asked = await cluster.annotate(options.name, {request.annotation: request.value})
    news = f"Asked to {ACTIONS[verb]} revision {revision} of {asked.title}{f' to revision {to}' if to else ''}."
    if options.watch:
        show_progress(options, news)
        return await _follow(options, cluster, request, asked)
    if options.output == "text":
        show([news])
    return await _await_answer(options, cluster, request, asked)


async def _await_answer(
    options: argparse.Namespace, cluster: Cluster, request: SteeringRequest, asked: ResourceView
) -> ExitStatus:
    async for resource in states(cluster, asked, ANSWER_SECONDS, lambda _: None):
        if resource.answer_to(request) or request not in resource.requests or resource.is_suspended:
            break
    answer, failure = resource.answer_to(request), ending_without_effect(request, resource)
    if options.output == "json":
        report(options, resource, resource.outcome, **_as_json(request, resource))
    elif not failure:
        silence = "It is suspended, and answers once spec.suspend is false."
        silence = silence if resource.is_suspended else "The operator has not answered yet."
        follow = f"kubectl dflash status {resource.name} {kubectl_flags(options, resource.namespace)} --watch"
        show([answer.message if answer else silence, f"Follow it with: {follow}"])
    return end_with(resource, failure or Ending(ExitStatus.FINE))


async def _follow(
    options: argparse.Namespace, cluster: Cluster, request: SteeringRequest, asked: ResourceView
) -> ExitStatus:
    say, said, is_answered = partial(show_progress, options), None, False
    async for resource in states(cluster, asked, timeout_of(options), say):
        answer = resource.answer_to(request)
        if answer and answer.accepted and not is_answered:
            say(answer.message)
            is_answered = True
        if ending := ending_of(request, asked, resource):
            break
        if (news := progress_of(resource)) != said:
            say(said := news)
    if options.output == "text":
        show([""])
    report(options, resource, resource.outcome, **_as_json(request, resource))
    return end_with(resource, ending or ENDINGS[Outcome.PROGRESSING if is_answered else Outcome.PENDING])


def _as_json(request: SteeringRequest, resource: ResourceView) -> Json:
    answer = resource.answer_to(request)
    return {
        "request": request.verb,
        "value": request.value,
        "revision": request.revision,
        "to": request.to,
        "accepted": answer.accepted if answer else None,
        "message": answer.message if answer else None,
    }
