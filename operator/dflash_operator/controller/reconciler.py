"""One pass over one resource: observe, decide, apply, and write the status once."""

import asyncio
import contextlib
import logging
import math
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import aiohttp

from dflash_operator.api.model import Json
from dflash_operator.api.site import Site
from dflash_operator.api.status import ConditionType, Status
from dflash_operator.controller import live
from dflash_operator.controller.apply import apply
from dflash_operator.controller.cache import Cache
from dflash_operator.controller.metrics import Metrics
from dflash_operator.controller.observe.world import UnreadableObject, status_of, world_of
from dflash_operator.controller.scrapers import FIGURES_SECONDS, Scrapers
from dflash_operator.controller.snapshot import Details, Key, Snapshot
from dflash_operator.controller.status_writer import write_status
from dflash_operator.controller.usage import read_usage
from dflash_operator.kube import kinds
from dflash_operator.kube.client import ALREADY_EXISTS, CONFLICT, ApiError, Client
from dflash_operator.rollout.model.actions import CreateJob
from dflash_operator.rollout.model.jobs import FetchJob
from dflash_operator.rollout.model.plan import Plan, WatchOrder
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.planner import plan
from dflash_operator.rollout.status.conditions import stalled_by

_POLL_SECONDS = 3
_STALLED_POLL_SECONDS = 10
_RESYNC_SECONDS = 300
_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 60
# A refused write often goes through a moment later, as when an old object of the same name is being collected.
_PATIENCE_WITH_ERRORS_SECONDS = 5
# One correction can reveal the next: an owner, a label, a template, its pods.
_ROUNDS_OF_CORRECTIONS = 4
# The other workers stay free for verdicts.
_MOST_WAITING_TO_PLACE = 8
_OPERATOR_ERROR = "The operator fails on this resource and changes nothing in it. Its log says why; please report that."

log = logging.getLogger(__name__)


@dataclass
class _Memory:
    uid: str
    read_live: float = -math.inf
    status_written: float = field(default_factory=time.monotonic)
    failing_since: float = math.inf
    settled: bool = True
    """According to the last live read, which the cache may not have caught up with."""
    watches: tuple[WatchOrder, ...] | None = None


class Reconciler:
    def __init__(
        self,
        client: Client,
        session: aiohttp.ClientSession,
        cache: Cache,
        scrapers: Scrapers,
        metrics: Metrics,
        site: Site,
    ) -> None:
        self._client, self._session, self._cache = client, session, cache
        self._scrapers, self._metrics, self._site = scrapers, metrics, site
        self._memories: dict[Key, _Memory] = {}
        self._placing = asyncio.Lock()
        self._to_place: set[Key] = set()

    async def reconcile(self, key: Key) -> float | None:
        """Run one pass, and return the seconds until the next."""
        snapshot = self._cache.snapshot(key)
        body = snapshot.live_resource
        if key in self._memories and (body is None or body["metadata"]["uid"] != self._memories[key].uid):
            self._forget(key)
        if body is None:
            return None
        memory = self._memories.setdefault(key, _Memory(body["metadata"]["uid"]))
        longest: float = _LONGEST_BACKOFF_SECONDS
        try:
            with self._metrics.reconcile_seconds.time():
                pause = await self._reconcile(key, body, snapshot)
        except ApiError as error:
            longest = _STALLED_POLL_SECONDS if error.is_transient else longest
            if error.reason != CONFLICT:
                log.warning("%s: %s", key, error)
                self._metrics.failed(key)
        except Exception:
            log.exception("%s: reconciling failed", key)
            self._metrics.failed(key)
            with contextlib.suppress(ApiError):
                await self._stall(key, body, "OperatorError", _OPERATOR_ERROR)
        else:
            memory.failing_since = math.inf
            return pause
        memory.failing_since = min(memory.failing_since, time.monotonic())
        # Pause for as long as it has been failing. That doubles the pause, however many events come in between.
        return min(_FIRST_BACKOFF_SECONDS + time.monotonic() - memory.failing_since, longest)

    async def _reconcile(self, key: Key, body: Json, cached: Snapshot) -> float | None:
        with contextlib.suppress(UnreadableObject):
            world = self._world(key, body, cached, Details())
            decided, memory = plan(world), self._memories[key]
            if memory.watches is None and decided.watches and not (decided.actions or decided.corrections):
                # After a restart, scrape first, or every status would go to "no reading yet" and back.
                self._follow(key, decided)
                return _STALLED_POLL_SECONDS
            if self._changes_nothing(key, world, decided):
                return await self._conclude(key, body, world, decided)
        return await self._act(key)

    def _changes_nothing(self, key: Key, world: World, decided: Plan) -> bool:
        """Whether a plan made from the cache can stand. The cache may lag, so no change is ever based on it."""
        memory = self._memories[key]
        if decided.actions or decided.corrections or _is_transition(world.resource.status, decided.status):
            return False
        if memory.watches not in (None, decided.watches):
            return False
        return (decided.settled and memory.settled) or time.monotonic() < memory.read_live + _POLL_SECONDS

    async def _act(self, key: Key, *, placing: bool = False) -> float | None:
        self._memories[key].read_live = time.monotonic()
        body = await self._client.get(kinds.RESOURCE, *key)
        if body is None or "deletionTimestamp" in body["metadata"]:
            return None
        try:
            snapshot, world, decided, errors = await self._plan_without_drift(key, body, placing=placing)
        except UnreadableObject as error:
            await self._stall(key, body, error.fault.reason, str(error))
            return _RESYNC_SECONDS
        self._memories[key].settled = decided.settled and not decided.actions
        if _chooses_a_node(decided) and not placing:
            return await self._act_alone(key)
        if errors := errors + await self._apply(key, world, snapshot, decided):
            await self._conclude(key, body, world, self._with_error(key, world, decided, errors[0]))
            raise errors[0]
        # The status would be out of date already.
        return 0 if decided.writes_history else await self._conclude(key, body, world, decided)

    async def _plan_without_drift(
        self, key: Key, body: Json, *, placing: bool
    ) -> tuple[Snapshot, World, Plan, list[ApiError]]:
        """Apply the planner's corrections until it has none. A refused one must not keep the guard from acting."""
        refused: dict[str, ApiError] = {}
        rounds_left = _ROUNDS_OF_CORRECTIONS
        while True:
            snapshot, world = await self._observe(key, body, placing=placing)
            decided = plan(world)
            corrections = [each for each in decided.corrections if each.cause not in refused]
            if not (corrections and rounds_left):
                return snapshot, world, decided, list(refused.values())
            rounds_left -= 1
            for cause, action in corrections:
                log.info("%s: %s", key, cause)
                try:
                    await apply(self._client, world, snapshot, action)
                except ApiError as error:
                    if error.is_transient or error.reason == CONFLICT:
                        raise
                    refused[cause] = error

    async def _observe(self, key: Key, body: Json, *, placing: bool) -> tuple[Snapshot, World]:
        snapshot = await live.read_snapshot(self._client, key, body)
        world = self._world(key, body, snapshot, await live.read_details(self._client, self._session, key, snapshot))
        self._cache.user_claims[key] = snapshot.user_claims
        if placing or world.needs_usage:
            nodes = await read_usage(self._client, self._cache, world, placing=placing)
            world = replace(world, observed=replace(world.observed, nodes=nodes))
        return snapshot, world

    async def _act_alone(self, key: Key) -> float | None:
        """Plan again under a lock, so that two new resources do not both choose a node with room for one."""
        if len(self._to_place) >= _MOST_WAITING_TO_PLACE:
            return _POLL_SECONDS
        self._to_place.add(key)
        try:
            async with self._placing:
                return await self._act(key, placing=True)
        finally:
            self._to_place.remove(key)

    async def _apply(self, key: Key, world: World, snapshot: Snapshot, decided: Plan) -> list[ApiError]:
        errors = []
        for action in decided.actions:
            try:
                await apply(self._client, world, snapshot, action)
            except ApiError as error:
                errors.append(error)
            else:
                log.debug("%s: %s", key, type(action).__name__)
                self._metrics.applied(key, action)
        return errors

    def _with_error(self, key: Key, world: World, decided: Plan, error: ApiError) -> Plan:
        previous = world.resource.status
        stalled = previous.condition(ConditionType.STALLED)
        reason, message = f"Write{error.reason}", f"The API server refused a change: {error}"
        if error.reason == ALREADY_EXISTS:
            reason, message = "NameTaken", f"{error}, and the operator did not make it: delete or rename it."
        has_lasted = time.monotonic() > self._memories[key].failing_since + _PATIENCE_WITH_ERRORS_SECONDS
        if error.reason != CONFLICT and (has_lasted or (stalled and stalled.reason == reason)):
            return replace(decided, status=stalled_by(decided.status, previous, reason, message, world.now))
        return replace(decided, status=previous)

    async def _conclude(self, key: Key, body: Json, world: World, decided: Plan) -> float:
        """Write the status at once on a transition, and at most once a minute for figures."""
        self._follow(key, decided)
        self._metrics.reconciled(key, decided.status, world)
        memory, previous, status = self._memories[key], world.resource.status, decided.status
        poll = _STALLED_POLL_SECONDS if status.holds(ConditionType.STALLED) else _POLL_SECONDS
        pause: float = _RESYNC_SECONDS if decided.settled and memory.settled else poll
        if decided.wake_at:
            pause = min(pause, (decided.wake_at - world.now).total_seconds())
        if status == previous:
            return pause
        wait = memory.status_written + FIGURES_SECONDS - time.monotonic()
        if wait > 0 and not _is_transition(previous, status):
            return min(pause, wait)
        await write_status(self._client, body, status)
        memory.status_written = time.monotonic()
        return pause

    def _follow(self, key: Key, decided: Plan) -> None:
        self._memories[key].watches = decided.watches
        self._scrapers.follow(key, decided.watches)

    async def _stall(self, key: Key, body: Json, reason: str, message: str) -> None:
        previous = status_of(body)
        current = previous.replace(observed_generation=body["metadata"]["generation"])
        status = stalled_by(current, previous, reason, message, datetime.now(UTC), unguarded=True)
        self._metrics.reconciled(key, status, None)
        if status != previous:
            await write_status(self._client, body, status)

    def _world(self, key: Key, body: Json, snapshot: Snapshot, details: Details) -> World:
        readings = self._scrapers.readings(key)
        return world_of(body, snapshot, details, self._cache.nodes, readings, self._site, datetime.now(UTC))

    def _forget(self, key: Key) -> None:
        self._scrapers.follow(key, ())
        self._metrics.forget(key)
        self._cache.user_claims.pop(key, None)
        del self._memories[key]


def _is_transition(before: Status, after: Status) -> bool:
    return before.without_figures() != after.without_figures()


def _chooses_a_node(decided: Plan) -> bool:
    return any(isinstance(action, CreateJob) and isinstance(action.request, FetchJob) for action in decided.actions)
