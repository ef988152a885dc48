"""Leader election with a Lease. The client library's own has no timeouts, and cannot stop a write."""

import asyncio
import contextlib
import logging
import math
import socket
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from dflash_operator.api.model import Json
from dflash_operator.controller.snapshot import Key
from dflash_operator.kube import kinds
from dflash_operator.kube.client import ApiError, Client

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    duration: int = 15
    """Others take over after seeing no renewal for this long, by their own clocks."""
    deadline: float = 10
    """The holder stops writing this long after it sent its last renewal. The rest is for writes in flight."""
    renewal: float = 2
    polling: float = 1
    call: float = 3

    @classmethod
    def of(cls, duration: int, deadline: float, renewal: float) -> "Timing":
        """Derive the rest. A call may take a third of the deadline, so that one slow answer does not use it up."""
        return cls(duration, deadline, renewal, polling=min(1, renewal), call=deadline / 3)


class LeaseLost(Exception):
    pass


class Lease:
    def __init__(self, client: Client, key: Key, timing: Timing | None = None) -> None:
        self._client, self._key, self._timing = client, key, timing or Timing()
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._held_until = -math.inf
        self._seen: Json = {}
        self._seen_at = time.monotonic()

    def is_held(self) -> bool:
        """Check against the clock, so that this is already false when a paused process wakes."""
        return time.monotonic() < self._held_until

    async def acquire(self) -> None:
        if await self._try():
            return
        log.info("Waiting for the Lease %s, which %s holds", self._key, self._seen.get("holderIdentity") or "another")
        while not await self._try():
            await asyncio.sleep(self._timing.polling)

    async def keep(self) -> None:
        """Renew until that fails, and then raise LeaseLost."""
        with contextlib.suppress(TimeoutError):
            while self.is_held():
                async with asyncio.timeout(self._held_until - time.monotonic()):
                    await asyncio.sleep(self._timing.renewal)
                    if self.is_held():
                        await self._try()
        self._held_until = -math.inf
        raise LeaseLost(f"lost the Lease {self._key}, so another replica may be leading")

    async def release(self) -> None:
        """Give the Lease up, so that the next leader need not wait for it to expire."""
        self._held_until = -math.inf
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(self._timing.call):
                lease = await self._client.get(kinds.LEASE, *self._key)
                if lease and lease["spec"].get("holderIdentity") == self.identity:
                    await self._client.replace(kinds.LEASE, lease | {"spec": lease["spec"] | {"holderIdentity": ""}})

    async def _try(self) -> bool:
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._timing.call):
                taken = await self._take()
        except TimeoutError:
            log.warning("The Lease %s: the API server did not answer within %g s", self._key, self._timing.call)
            return False
        except ApiError as error:
            if error.status in (403, 404, 422) and self._held_until == -math.inf:
                raise ApiError(403, error.reason, f"cannot take the Lease {self._key}: {error}") from error
            if error.status != 409:
                log.warning("The Lease %s: %s", self._key, error)
            return False
        self._held_until = began + self._timing.deadline if taken else -math.inf
        return taken

    async def _take(self) -> bool:
        lease = await self._client.get(kinds.LEASE, *self._key)
        if lease and lease.get("spec", {}) != self._seen:
            self._seen, self._seen_at = lease.get("spec", {}), time.monotonic()
        # Deleting the Lease does not notify its holder, so the last one that was seen must still expire.
        holder = self._seen.get("holderIdentity")
        runs_out = self._seen_at + self._seen.get("leaseDurationSeconds", self._timing.duration)
        if holder and holder != self.identity and time.monotonic() < runs_out:
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = self._seen | {"renewTime": now, "leaseDurationSeconds": self._timing.duration}
        if holder != self.identity:
            transitions = self._seen.get("leaseTransitions", -1) + 1
            spec |= {"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions}
        if lease:
            await self._client.replace(kinds.LEASE, lease | {"spec": spec})
        else:
            await self._client.create(kinds.LEASE, {"metadata": self._key._asdict(), "spec": spec})
        return True
