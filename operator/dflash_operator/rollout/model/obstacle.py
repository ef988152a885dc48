"""What the planner is told about an object that does not work."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Obstacle:
    """Something that keeps an object from working, usually an infrastructure fault."""

    reason: str
    message: str
    since: datetime | None = None
    """Set if it often passes by itself. It then stalls a rollout only after the site's stallAfter."""
    lacks_room: bool = False
    """The scheduler found too little of a resource, such as GPUs."""
