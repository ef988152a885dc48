"""Reads a fetch Job's progress over HTTP, because the Job has no credentials to write it to the cluster."""

import aiohttp
from pydantic import ValidationError

from dflash_operator.api.reports import FetchProgress
from dflash_operator.probe.http import Unreadable, get

_TIMEOUT_SECONDS = 1


async def read_fetch_progress(session: aiohttp.ClientSession, url: str) -> FetchProgress | None:
    try:
        return FetchProgress.model_validate_json(await get(session, f"{url}/progress", _TIMEOUT_SECONDS))
    except (Unreadable, ValidationError):
        return None
