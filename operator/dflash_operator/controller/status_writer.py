"""Writes a status, and an Event for each of its transitions."""

import asyncio
import logging
import time
from datetime import UTC, datetime

from dflash_operator.api.model import Json
from dflash_operator.api.status import Status
from dflash_operator.controller.observe.world import status_of
from dflash_operator.kube import kinds
from dflash_operator.kube.client import ALREADY_EXISTS, NOT_LEADER, ApiError, Client
from dflash_operator.manifests import objects
from dflash_operator.rollout.status.events import transitions

_PATIENCE_SECONDS = 3
_PAUSE_SECONDS = 0.25

log = logging.getLogger(__name__)


async def write_status(client: Client, body: Json, status: Status) -> None:
    """Send the Events first: once the status is written, nothing shows that they were still due."""
    subject = "{namespace}/{name}".format_map(body["metadata"])
    for number, event in enumerate(transitions(status_of(body), status)):
        try:
            await _record(client, objects.event(body, number, event, datetime.now(UTC)))
        except ApiError as error:
            if error.reason == ALREADY_EXISTS:
                continue
            # A quota on Events must not block the status.
            log.warning("%s: cannot record an Event: %s", subject, error)
        log.log(logging.WARNING if event.warning else logging.INFO, "%s: %s: %s", subject, event.reason, event.message)
    await client.replace_status(kinds.RESOURCE, body | {"status": status.to_json()})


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
