"""Which users of a store still exist. Deleting a resource runs no code, so a later fetch is told."""

import hashlib
from datetime import timedelta

from pydantic import AwareDatetime

from dflash_operator.api.model import Model

# The operator, the node and the file server each have a clock.
_MOST_SKEW = timedelta(minutes=10)


class Census(Model):
    volume: str
    """The UID of the claim, or of the node with the host path: another cluster may use the same files."""
    at: AwareDatetime
    namespace: str | None = None
    """Set if only this one was counted."""
    living: list[str]
    """The `alias` of each resource that exists, or still has an engine pod."""

    def shows_gone(self, user: str, volume: str, last_fetch: float) -> bool:
        """One that has fetched since the census may have been created since."""
        return (
            volume == self.volume
            and self.namespace in (None, user.partition("/")[0])
            and alias(user) not in self.living
            and last_fetch < (self.at - _MOST_SKEW).timestamp()
        )


def alias(user: str) -> str:
    """A Job's arguments do not spell out other namespaces' resources. A collision only keeps models longer."""
    return hashlib.sha256(user.encode()).hexdigest()[:8]
