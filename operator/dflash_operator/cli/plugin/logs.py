"""The logs command."""

import argparse
import asyncio
import contextlib
import sys
from collections.abc import Sequence
from typing import NamedTuple

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.status import HistoryEntry
from dflash_operator.cli.plugin import watching
from dflash_operator.cli.plugin.cluster import Cluster, Forbidden, Outage
from dflash_operator.cli.plugin.log_sources import ContainerRun, job_of, kept_log, revision_of, runs_of, why_not_started
from dflash_operator.cli.plugin.log_text import LogPrinter, lines_of
from dflash_operator.cli.plugin.reports import identity, timeout_of
from dflash_operator.cli.plugin.resource import ResourceView
from dflash_operator.cli.plugin.terminal import show, show_json
from dflash_operator.kube.pods import has_ended
from dflash_operator.models.faults import FaultError


class _Found(NamedTuple):
    resource: ResourceView
    pods: Sequence[Json]
    runs: Sequence[ContainerRun]
    kept: HistoryEntry | None


async def logs(options: argparse.Namespace, cluster: Cluster) -> ExitStatus:
    reader = _LogReader(options, cluster)
    if not options.watch:
        return await reader.print_once()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_of(options)):
            await reader.follow()
    return ExitStatus.FINE


class _LogReader:
    def __init__(self, options: argparse.Namespace, cluster: Cluster) -> None:
        self._options, self._cluster = options, cluster
        self._printer = LogPrinter(as_json=options.output == "json", is_live=options.watch)
        # Each kind of pod has a component label, and a main container, of the same name.
        self._component: str = options.job or names.ENGINE_CONTAINER
        self._revision: str | None = None
        self._job: str | None = None
        self._begun: set[ContainerRun] = set()
        """The runs of which something has been printed."""
        self._shown: set[str | None] = set()
        """The revisions of which something has been printed, so that a kept log does not repeat it."""
        self._warnings: set[str] = set()

    async def print_once(self) -> ExitStatus:
        found = await self._find()
        if not (found.runs or found.kept):
            raise self._no_log(found)
        self._note_silent_pods(found)
        labelled = len(found.runs) + bool(found.kept) > 1
        are_whole = [await self._print_run(run, labelled=labelled) for run in found.runs]
        self._print_kept(found.kept, labelled=labelled)
        if self._options.output == "json":
            show_json(identity(found.resource) | {"items": self._printer.items})
        return ExitStatus.FINE if all(are_whole) else ExitStatus.COULD_NOT_FIND_OUT

    async def follow(self) -> None:
        """Print each run as it writes, until none is left and no other can come."""
        streams: dict[ContainerRun, asyncio.Task[bool]] = {}
        found = await self._find()
        try:
            while True:
                self._print_kept(found.kept, labelled=True)
                self._note_silent_pods(found)
                self._open_streams(found.runs, streams)
                if not self._expects_more(found):
                    break
                await asyncio.sleep(watching.PAUSE_SECONDS)
                try:
                    found = await self._find()
                except Outage as error:
                    self._warn(f"still trying: {error}")
            await asyncio.gather(*streams.values())
        finally:
            for stream in streams.values():
                stream.cancel()
            await asyncio.gather(*streams.values(), return_exceptions=True)
        if not self._shown and not streams:
            raise self._no_log(found)

    def _open_streams(self, runs: Sequence[ContainerRun], streams: dict[ContainerRun, asyncio.Task[bool]]) -> None:
        # Asking for a result raises what ended that stream, such as a closed pipe.
        ended = {run: stream.result() for run, stream in streams.items() if stream.done()}
        for run in runs:
            if run not in streams or (run in ended and run.is_running):
                # More pods may come, so an engine's lines always say whose they are.
                printing = self._print_run(run, labelled=not self._options.job, resumed=run in self._begun)
                streams[run] = asyncio.create_task(printing)

    async def _find(self) -> _Found:
        options = self._options
        resource = await self._cluster.get(options.name)
        pods = await self._cluster.pods(options.name, self._component)
        if options.revision and not self._revision:
            self._revision = resource.revision_named(options.revision, filter(None, map(revision_of, pods)))
        if options.job:
            self._job = self._job or await self._choose_job(pods)
            pods = [pod for pod in pods if job_of(pod) == self._job]
        elif self._revision:
            pods = [pod for pod in pods if revision_of(pod) == self._revision]
        runs = [run for pod in pods for run in runs_of(pod, self._component)]
        return _Found(resource, pods, runs, None if options.job else kept_log(resource, self._revision, pods))

    async def _choose_job(self, pods: Sequence[Json]) -> str | None:
        """Choose the latest Job. Only a revision's record says which Jobs were its own, and only once they report."""
        if not self._revision:
            return job_of(pods[-1]) if pods else None
        try:
            return (await self._cluster.jobs_of(self._options.name, self._revision)).get(self._component)
        except Forbidden as error:
            message = "--job with --revision reads the revision's record, which needs get on controllerrevisions"
            raise Forbidden("Forbidden", f"{message}: leave out --revision for the latest Job") from error

    def _expects_more(self, found: _Found) -> bool:
        status, is_under_way = found.resource.status, found.resource.outcome in watching.UNDECIDED
        if not self._options.job:
            return bool(found.pods) or self._revision in (None, status.candidate_revision, status.serving_revision)
        if found.pods:
            return not all(map(has_ended, found.pods))
        return is_under_way and not self._job and self._revision in (None, status.candidate_revision)

    async def _print_run(self, run: ContainerRun, *, labelled: bool, resumed: bool = False) -> bool:
        """Return whether the log could be read to its end."""
        tail = 0 if resumed else self._options.tail
        query = {"container": run.container} | ({} if tail is None else {"tailLines": tail})
        query |= {"previous": "true"} if run.is_previous else {"follow": "true"} if self._options.watch else {}
        source = "previous" if run.is_previous else "current"
        origin = {"pod": run.pod, "container": run.container, "revision": run.revision or self._revision}
        remarks = [run.container] * (run.container != self._component) + [source] * run.is_previous
        label = " ".join([run.pod, *remarks]) if labelled or remarks else None
        try:
            async for lines in lines_of(self._cluster.log(run.pod, query)):
                if resumed:
                    self._warn(f"the log of pod {run.pod} was cut off and resumed, so lines may be missing")
                self._begun.add(run)
                self._shown.add(run.revision)
                self._printer.print(origin | {"source": source}, label, lines)
        except Forbidden:
            raise
        except FaultError as error:
            self._warn(f"cannot read the log of pod {run.pod}: {error}")
            return False
        return True

    def _print_kept(self, entry: HistoryEntry | None, *, labelled: bool) -> None:
        if entry is None or entry.revision in self._shown:
            return
        self._shown.add(entry.revision)
        show([f"Revision {entry.revision} crashed and its pod is gone. The end of its log was kept."], sys.stderr)
        lines, tail = (entry.log or "").split("\n"), self._options.tail
        origin = {"pod": None, "container": self._component, "revision": entry.revision, "source": "kept"}
        last = lines if tail is None else lines[max(0, len(lines) - tail) :]
        self._printer.print(origin, f"{entry.revision} kept" if labelled else None, last)

    def _note_silent_pods(self, found: _Found) -> None:
        for pod in found.pods:
            if not any(runs_of(pod, self._component)):
                self._warn(f"pod {pod['metadata']['name']} has not started ({why_not_started(pod)})")

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            show([f"warning: {message}"], sys.stderr)

    def _no_log(self, found: _Found) -> FaultError:
        owner = f"revision {self._revision}" if self._revision else found.resource.title
        if found.pods:
            pod = found.pods[-1]
            cause = f"pod {pod['metadata']['name']} has not started ({why_not_started(pod)}): -f waits for it"
        elif self._options.job:
            cause = f"{owner} has no {self._component} Job, or it has been deleted"
            cause += ": for one that has yet to report, leave out --revision" if self._revision else ""
        else:
            cause = f"{owner} has no engine pod, and no log was kept: kubectl dflash status and history say why"
        return FaultError("NoLog", cause)
