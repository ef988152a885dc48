"""A model's files, on this machine."""

import logging
import re
import shutil
from pathlib import Path

import httpx2
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from dflash_operator.api.uri import HubRepo, parse_uri
from dflash_operator.models.faults import FaultError
from dflash_operator.models.fetching import Wanted
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.hub_client import HubClient
from dflash_operator.models.limits import in_units
from dflash_operator.models.local_cache import default_store, fetched_folder
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.repo import Repo
from dflash_operator.models.source import Source
from dflash_operator.models.store import Store

_BESIDE_THE_WEIGHTS = re.compile(r"[^/]*[.](json|jinja|txt|model|tiktoken)|mask_embedding[.]pt")

log = logging.getLogger(__name__)


def local_folder(source: Source, repo: Repo) -> Path:
    """Return a local folder with the model. If needed, it is downloaded into the Hub client's cache, or ours."""
    if isinstance(source, FolderSource):
        return source.root
    if source.repo_id is None:
        log.info("Fetching %s (%s) into %s", source.name, in_units(repo.size), default_store())
        return fetched_folder(Store(default_store()), Wanted(parse_uri(source.name), source.commit), TransferProgress())
    client = HubClient(HubRepo(source.name, source.commit))
    paths = [path for path in source.files if path in repo.shards or _BESIDE_THE_WEIGHTS.fullmatch(path)]
    missing = [p for p in paths if not isinstance(try_to_load_from_cache(source.name, p, revision=source.commit), str)]
    cache = Path(constants.HF_HUB_CACHE)
    try:
        if missing:
            _require_space(cache, source.name, sum(source.files[path].size or 0 for path in missing))
        files = {p: hf_hub_download(source.name, p, revision=source.commit, endpoint=client.endpoint) for p in paths}
    except (OSError, httpx2.HTTPError) as error:
        # The text of an HTTP error may quote a signed address.
        cause = getattr(error, "strerror", None) or type(error).__name__
        message = f"downloading {source.name} into {cache} failed ({cause}): try again, or name a folder that holds it"
        raise FaultError("DownloadFailed", message) from None
    return Path(files[paths[0]]).parents[paths[0].count("/")]


def _require_space(cache: Path, name: str, needed: int) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(cache).free):
        message = f"{name} needs {in_units(needed)}, and {cache} has {in_units(free)} free: set HF_HUB_CACHE"
        raise FaultError("NoSpace", message)
    log.info("Downloading %s (%s) into %s", name, in_units(needed), cache)
