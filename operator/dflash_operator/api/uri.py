"""Parses the URIs that say where a model is."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from dflash_operator.api.values import DNS_SUBDOMAIN

DEFAULT_REVISION = "main"
DEFAULT_TAG = "latest"
DOCKER_HUB = "docker.io"
URI_HELP = (
    "write hf://org/repo, optionally with @revision, or s3://bucket/prefix, oci://registry/repo:tag or pvc://claim/path"
)
LOGIN_HELP = (
    "remove the login from the address, because others can read it there: give it in a Secret (secretRef, or"
    " hfTokenSecretRef for the Hub), or to a command in the environment"
)

REVISION = r"[A-Za-z0-9_][-A-Za-z0-9_./+]*"
_PART = r"[A-Za-z0-9_][-A-Za-z0-9_.]*"
_PAGE = r"https://(?:www[.])?(?:huggingface[.]co|hf[.]co)/"
_QUERY = r"/?(?:[?#].*)?"

_SHORT = rf"(?:hf://({_PART}(?:/{_PART})?)|({_PART}/{_PART}))/?"
_PAGE_URL = rf"{_PAGE}({_PART}/{_PART})"
_SUFFIX = rf"[@:]({REVISION})"
_TREE = r"/(?:tree|commit)/([A-Za-z0-9_][-A-Za-z0-9_.+%]*)"
_CLAIM = rf"pvc://({DNS_SUBDOMAIN})(/.*)?"
_BUCKET = r"s3://([A-Za-z0-9][-A-Za-z0-9_.]*)(/[^?\x00-\x1f\x7f]*)?"

# The grammar of the OCI distribution specification.
_REGISTRY = r"(?:[A-Za-z0-9][-A-Za-z0-9_.]*|\[[0-9a-f:]+\])(?::[0-9]{1,5})?"
_REPOSITORY = r"[a-z0-9]+(?:(?:[./_]|__|-+)[a-z0-9]+)*"
_TAG = r"[A-Za-z0-9_][-A-Za-z0-9_.]{0,127}"
_ARTIFACT = rf"oci://({_REGISTRY})/({_REPOSITORY})(?::({_TAG}))?(?:@(sha256:[0-9a-f]{{64}}))?"

URI = rf"{_SHORT}(?:{_SUFFIX})?|{_PAGE_URL}(?:{_SUFFIX}|{_TREE})?{_QUERY}|{_CLAIM}|{_BUCKET}|{_ARTIFACT}"
URI_WITH_A_SECRET = r"(?:s3|oci)://.*"
# A password may hold a slash. What follows a colon is a port instead if it is all digits.
URI_WITH_A_LOGIN = r"(?:s3|oci|https?)://[^/]*@.*|s3://[^/]*:.*@.*|[a-z]+://[^/:\[]*:[0-9]*[^0-9/].*@.*"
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


@dataclass(frozen=True)
class BucketFolder:
    bucket: str
    prefix: str
    """With no slash at either end; empty for the whole bucket."""

    @property
    def name(self) -> str:
        return f"{self.bucket}/{self.prefix}".rstrip("/")

    def __str__(self) -> str:
        return f"s3://{self.name}"


@dataclass(frozen=True)
class RegistryArtifact:
    registry: str
    """The host, with its port if it has one."""
    repository: str
    reference: str = DEFAULT_TAG
    """A tag, or a digest such as sha256:0a1b..."""

    @property
    def name(self) -> str:
        return self.repository

    @property
    def by_digest(self) -> bool:
        return ":" in self.reference

    def __str__(self) -> str:
        return f"oci://{self.registry}/{self.repository}{'@' if self.by_digest else ':'}{self.reference}"


Location = HubRepo | ClaimFolder | BucketFolder | RegistryArtifact


def identifying_name(location: Location) -> str:
    """Name a source in a revision's id, without its branch or tag. The first two kinds have always had no scheme."""
    match location:
        case HubRepo() | ClaimFolder():
            return location.name
        case BucketFolder():
            return str(location)
        case RegistryArtifact(registry, repository):
            return f"oci://{registry}/{repository}"


def parse_uri(uri: str, revision: str | None = None) -> Location:
    """Parse a model's URI. Equivalent URIs give results with the same `str()`."""
    if re.fullmatch(URI_WITH_A_LOGIN, uri, re.DOTALL):
        raise ValueError(LOGIN_HELP)
    if found := re.fullmatch(_CLAIM, uri):
        return ClaimFolder(found[1], _plain_path(uri, found.groups()[-1], "claim"))
    if found := re.fullmatch(_BUCKET, uri):
        return BucketFolder(found[1], _plain_path(uri, found[2], "bucket"))
    if found := re.fullmatch(_ARTIFACT, uri):
        return RegistryArtifact(*_as_docker_reads(found[1].lower(), found[2]), found[4] or found[3] or DEFAULT_TAG)
    if found := re.fullmatch(rf"{_SHORT}(?:{_SUFFIX})?", uri):
        return HubRepo(found[1] or found[2], revision or found[3] or DEFAULT_REVISION)
    if found := re.fullmatch(rf"{_PAGE_URL}(?:{_SUFFIX}|{_TREE})?{_QUERY}", uri):
        return HubRepo(found[1], revision or found[2] or unquote(found[3] or DEFAULT_REVISION))
    # The query of a presigned URL is a credential.
    raise ValueError(f"{without_login(uri).partition('?')[0]!r} is not a model's address: {URI_HELP}")


def _plain_path(uri: str, path: str | None, inside: str) -> str:
    parts = [part for part in (path or "").split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError(f"{uri!r} leaves its {inside}: remove '..' from the path")
    return "/".join(parts)


def _as_docker_reads(first: str, rest: str) -> tuple[str, str]:
    """Return the registry and the repository. A first part that is no host's name is an account on Docker Hub."""
    if first in (DOCKER_HUB, f"index.{DOCKER_HUB}"):
        return DOCKER_HUB, rest if "/" in rest else f"library/{rest}"
    if first == "localhost" or "." in first or ":" in first:
        return first, rest
    return DOCKER_HUB, f"{first}/{rest}"


def without_login(url: str) -> str:
    """Remove the user name and password from a URL, so that it can be shown in a message."""
    return re.sub(r"(?<=://)[^/]*@", "", url)
