"""How long a server asks its client to wait."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz


def seconds_to_wait(headers: Mapping[str, str]) -> float:
    """Read Retry-After, as seconds or a date, or else the Hub's RateLimit. Return 0 if neither says."""
    hint = headers.get("retry-after", "").strip()
    if re.fullmatch("[0-9]{1,9}([.][0-9]+)?", hint):
        return float(hint)
    if until := _time_of(hint):
        # By the server's clock, since this one may differ.
        return max(0, until - (_time_of(headers.get("date", "")) or time.time()))
    # Every reply has this header, and it counts only once no requests remain.
    limit = re.search(r";\s*r=0\s*;\s*t=([0-9]{1,9})", headers.get("ratelimit", ""))
    return float(limit[1]) if limit else 0


def _time_of(date: str) -> int | None:
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(date)) else None
    except (OverflowError, ValueError):
        return None
