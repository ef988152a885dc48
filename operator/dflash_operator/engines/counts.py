"""Counts with a unit, such as 8k. Each engine has units of its own."""

import re
from collections.abc import Mapping
from decimal import Decimal

COUNT = r"([0-9]{1,30}(?:[.][0-9]{1,30})?)([A-Za-z]{1,2})"


def parse_count(text: str, units: Mapping[str, int]) -> int:
    """Parse a count as the engines do, or raise ValueError. Only a decimal unit may follow a fraction."""
    found = re.fullmatch(COUNT, text.strip())
    unit = units.get(found[2]) if found else None
    return int(Decimal(found[1]) * unit) if found and unit and (unit % 10 == 0 or "." not in text) else int(text)
