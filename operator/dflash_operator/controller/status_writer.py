"""Writes a status, and an Event for each of its transitions."""

import asyncio
import logging
import time
from collections.abc import Iterable
from datetime import UTC, datetime

from dflash_operator.api.model import Json, Model
from dflash_operator.api.status import Status
from dflash_operator.controller.observe.world import status_of
from dflash_operator.controller.snapshot import key_of
from dflash_operator.kube import kinds
from dflash_operator.kube.client import ALREADY_EXISTS, NOT_LEADER, ApiError, Client
from dflash_operator.manifests import objects
from dflash_operator.rollout.status.events import Event, transitions

_PATIENCE_SECONDS = 3
_PAUSE_SECONDS = 0.25

log = logging.getLogger(__name__)


async def write_status(client: Client, body: Json, status: Status) -> None:
    await write_with_events(client, kinds.RESOURCE, body, status, transitions(status_of(body), status))


async def write_with_events(
    client: Client, kind: kinds.Kind, body: Json, status: Model, events: Iterable[Event]
) -> None:
    """Send the Events first: once the status is written, nothing shows that they were still due."""
    subject = key_of(kind, body)
    for number, event in enumerate(events):
        record = objects.event(kind.name, body, number, event, datetime.now(UTC))
        try:
            await _record(client, record)
        except ApiError as error:
            if error.reason == ALREADY_EXISTS:
                continue
            # A quota on Events must not block the status.
            log.warning("%s: cannot record an Event: %s", subject, error)
        log.log(logging.WARNING if event.warning else logging.INFO, "%s: %s: %s", subject, event.reason, event.message)
    await client.replace_status(kind, body | {"status": status.to_json()})


async def _record(client: Client, event: Json) -> None:
    """Create the Event, retrying briefly. Its fixed name makes that safe."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            await client.create(kinds.EVENT, event)
            return
        except ApiError as error:
            if not error.is_transient or error.reason == NOT_LEADER or time.monotonic() > deadline:
                raise
        await asyncio.sleep(_PAUSE_SECONDS)
