"""Searches for the original config next to other copies of the same weights."""

import contextlib
import hashlib
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx2
from huggingface_hub import constants

from dflash_operator.api.model import Json
from dflash_operator.api.uri import HubRepo
from dflash_operator.models.damage import DamageError
from dflash_operator.models.documents import parse_config, parse_json
from dflash_operator.models.faults import FaultError
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.hub import HubSource
from dflash_operator.models.hub_client import HubClient
from dflash_operator.models.layout import model_folder
from dflash_operator.models.limits import MAX_CONFIG_BYTES
from dflash_operator.models.repo import CONFIG
from dflash_operator.models.source import COMMIT, RepoFile, Source, read

MOST_COMMITS = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Found:
    place: str
    config: Json


def find_configs(drafter: Source, stores: Sequence[Path], histories: Sequence[HubRepo]) -> Iterator[Found]:
    """Yield the configs found: local copies first, then each repo's history from its newest commit."""
    weights = _Weights(drafter)
    for place, source in _copies(stores, histories):
        if CONFIG in source.files and weights.are_in(source):
            with contextlib.suppress(DamageError):
                yield Found(place, parse_config(read(source, CONFIG, 0, MAX_CONFIG_BYTES)))


def _copies(stores: Sequence[Path], histories: Sequence[HubRepo]) -> Iterator[tuple[str, Source]]:
    configs = sorted(Path(constants.HF_HUB_CACHE).glob(f"models--*/snapshots/*/{CONFIG}"))
    # A store's views are left out: their configs are someone's overrides.
    configs += [config for store in stores for config in sorted(store.glob(str(model_folder("*") / CONFIG)))]
    for config in configs:
        with contextlib.suppress(FaultError):  # a shared cache may hold what we cannot read
            yield str(config.parent), FolderSource(config.parent)
    for repo in histories:
        log.info("Looking through the history of %s", repo.repo_id)
        for commit in islice(_commits(repo), MOST_COMMITS):
            yield f"hf://{repo.repo_id}@{commit}", HubSource(repo, commit)


class _Weights:
    """Compares weights by content, since files may have been renamed. Hashes them only if the sizes match."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def are_in(self, other: Source) -> bool:
        if not _shards(other) or _sizes(other) != _sizes(self._source):
            return False
        if not isinstance(other, FolderSource) and not all(other.files[path].digest for path in _shards(other)):
            return False  # to hash it would be to download it
        return _digests(other) == self._own_digests

    @cached_property
    def _own_digests(self) -> list[str]:
        return _digests(self._source)


def _shards(source: Source) -> list[str]:
    return [path for path in source.files if re.fullmatch(r"[^/]*[.]safetensors", path)]


def _sizes(source: Source) -> list[int]:
    return sorted(source.files[path].size or 0 for path in _shards(source))


def _digests(source: Source) -> list[str]:
    return sorted(_stated_hash(source.files[path]) or _sha256(source.stream(path)) for path in _shards(source))


def _stated_hash(file: RepoFile) -> str | None:
    """Return the file's hash, if its source gives one. A bucket's ETag cannot be compared with a hash."""
    return file.digest if re.fullmatch("[0-9a-f]+", file.digest or "") else None


def _sha256(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def _commits(repo: HubRepo) -> Iterator[str]:
    client = HubClient(repo)

    def parse(response: httpx2.Response) -> tuple[list[str], str | None]:
        try:
            commits = [entry["id"] for entry in parse_json(response.read())]
        except (DamageError, KeyError, TypeError):
            commits = []
        if not commits or not all(re.fullmatch(COMMIT, str(commit)) for commit in commits):
            raise client.outage("sent something other than a list of commits")
        return commits, response.links.get("next", {}).get("url")

    url = f"{client.endpoint}/api/models/{repo.repo_id}/commits/{quote(repo.revision, safe='')}"
    commits, next_page = client.call("GET", url, parse)
    yield from commits
    while next_page:
        # The link's host is not followed, since the token would go with it.
        commits, next_page = client.call("GET", f"{url}?{urlsplit(next_page).query}", parse)
        yield from commits
