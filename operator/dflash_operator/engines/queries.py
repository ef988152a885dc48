"""Where the dashboards find each figure among an engine's metrics."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Series:
    name: str
    matchers: tuple[str, ...] = ()
    """In PromQL, such as mode="decode"."""


@dataclass(frozen=True)
class Queries:
    drafts: Series
    accepted_tokens: Series
    accepted_includes_bonus: bool
    """Whether accepted_tokens also counts the token that the target adds to each draft."""
    draft_tokens: Series | None
    """Without it, every draft is taken to be of the revision's number of speculative tokens."""
    accepted_by_position: Series | None
    """With the label `position`, from 0."""
    generated_tokens: Series
    running_requests: Series
    waiting_requests: Series
    kv_cache_share: Series
    """From 0 to 1."""
    time_to_first_token: Series
    """A histogram's buckets, in seconds."""
    time_per_output_token: Series
    """Buckets in seconds, averaged over each request. The time per step would rise under speculation."""

    @property
    def series(self) -> list[Series]:
        return [each for each in vars(self).values() if isinstance(each, Series)]
