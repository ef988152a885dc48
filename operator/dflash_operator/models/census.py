"""The list of a store's users that still exist. Deleting a resource runs no code, so a later fetch cleans up."""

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
    """Set if the census covers only this namespace."""
    living: list[str]
    """The `alias` of each resource that exists, or still has an engine pod."""

    def shows_gone(self, user: str, volume: str, last_fetch: float) -> bool:
        """Whether the user was deleted. One that fetched after the census may be new, so it is not counted as gone."""
        return (
            volume == self.volume
            and self.namespace in (None, user.partition("/")[0])
            and alias(user) not in self.living
            and last_fetch < (self.at - _MOST_SKEW).timestamp()
        )


def alias(user: str) -> str:
    """Hash a user's name, to keep other namespaces' names out of a Job. A collision only keeps models longer."""
    return hashlib.sha256(user.encode()).hexdigest()[:8]
