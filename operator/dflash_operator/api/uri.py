"""Parses the URIs that say where a model is."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from dflash_operator.api.values import DNS_SUBDOMAIN

DEFAULT_REVISION = "main"
URI_HELP = "write hf://org/repo, optionally with @revision, or pvc://claim/path"

REVISION = r"[A-Za-z0-9_][-A-Za-z0-9_./+]*"
_PART = r"[A-Za-z0-9_][-A-Za-z0-9_.]*"
_PAGE = r"https://(?:www[.])?(?:huggingface[.]co|hf[.]co)/"
_QUERY = r"/?(?:[?#].*)?"

_SHORT = rf"(?:hf://({_PART}(?:/{_PART})?)|({_PART}/{_PART}))/?"
_PAGE_URL = rf"{_PAGE}({_PART}/{_PART})"
_SUFFIX = rf"[@:]({REVISION})"
_TREE = r"/(?:tree|commit)/([A-Za-z0-9_][-A-Za-z0-9_.+%]*)"
_CLAIM = rf"pvc://({DNS_SUBDOMAIN})(/.*)?"

URI = rf"{_SHORT}(?:{_SUFFIX})?|{_PAGE_URL}(?:{_SUFFIX}|{_TREE})?{_QUERY}|{_CLAIM}"
URI_THAT_TAKES_A_REVISION = rf"{_SHORT}|{_PAGE_URL}{_QUERY}"


@dataclass(frozen=True)
class HubRepo:
    repo_id: str
    revision: str = DEFAULT_REVISION

    @property
    def name(self) -> str:
        return self.repo_id

    def __str__(self) -> str:
        return f"hf://{self.repo_id}" + ("" if self.revision == DEFAULT_REVISION else f"@{self.revision}")


@dataclass(frozen=True)
class ClaimFolder:
    claim: str
    path: str

    @property
    def name(self) -> str:
        return f"{self.claim}/{self.path}".rstrip("/")

    def __str__(self) -> str:
        return f"pvc://{self.name}"


Location = HubRepo | ClaimFolder


def parse_uri(uri: str, revision: str | None = None) -> Location:
    """Parse a model's URI. Equivalent URIs give results with the same `str()`."""
    if found := re.fullmatch(_CLAIM, uri):
        parts = [part for part in (found.groups()[-1] or "").split("/") if part not in ("", ".")]
        if ".." in parts:
            raise ValueError(f"{uri!r} leaves its claim: remove '..' from the path")
        return ClaimFolder(found[1], "/".join(parts))
    if found := re.fullmatch(rf"{_SHORT}(?:{_SUFFIX})?", uri):
        return HubRepo(found[1] or found[2], revision or found[3] or DEFAULT_REVISION)
    if found := re.fullmatch(rf"{_PAGE_URL}(?:{_SUFFIX}|{_TREE})?{_QUERY}", uri):
        return HubRepo(found[1], revision or found[2] or unquote(found[3] or DEFAULT_REVISION))
    raise ValueError(f"{uri!r} is not a model's address: {URI_HELP}")


def without_login(url: str) -> str:
    """Remove the user name and password from a URL, so that it can be shown in a message."""
    return re.sub(r"(?<=://)[^/]*@", "", url)
