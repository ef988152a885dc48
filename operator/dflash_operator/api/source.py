"""`spec.target` and `spec.drafter`: where a model comes from."""

import re
from typing import Annotated

from pydantic import Field, WithJsonSchema

from dflash_operator.api.model import Json, Rule, UserModel
from dflash_operator.api.uri import REVISION, URI, URI_HELP, URI_THAT_TAKES_A_REVISION, Location, parse_uri
from dflash_operator.api.values import NO_PARENT_FOLDER, Interval, matching

_Uri = Annotated[str, Field(max_length=1024), NO_PARENT_FOLDER, matching(URI, URI_HELP)]
_Revision = Annotated[
    str, Field(max_length=255), NO_PARENT_FOLDER, matching(REVISION, "write a branch, a tag or a commit")
]
_FreeObject = Annotated[Json, WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})]


class ModelSource(UserModel):
    uri: _Uri = Field(examples=["hf://org/repo"])
    """hf://org/repo or pvc://claim/path. Also org/repo or a huggingface.co page URL, and @rev or :rev at the end."""
    revision: _Revision | None = None
    """Branch, tag or commit; main by default. Resolved once: an edit elsewhere in the spec keeps the commit."""

    rules = (
        Rule(
            "remove revision: the uri already names one, or is a pvc:// folder, which has none",
            f"!has(self.revision) || !has(self.uri) || self.uri.matches(r'^({URI_THAT_TAKES_A_REVISION})$')",
            lambda source: source.revision is None or re.fullmatch(URI_THAT_TAKES_A_REVISION, source.uri),
        ),
    )

    @property
    def location(self) -> Location:
        return parse_uri(self.uri, self.revision)


class Drafter(ModelSource):
    config_overrides: _FreeObject | None = None
    """JSON merge patch over the drafter's config.json, or the whole config if there is none. Preflight checks it."""
    follow_interval: Interval | None = None
    """How often to poll the branch or folder for a new checkpoint, which is then tried as a candidate. No serving pod
    is stopped for it unless rollout.strategy is Replace. Unset by default."""
