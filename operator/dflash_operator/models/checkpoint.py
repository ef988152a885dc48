"""A drafter that is still being trained: which of its files matter, and whether they are all there."""

import hashlib
import re

from dflash_operator.models.damage import Damage
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.repo import CONFIG, INDEX, Repo
from dflash_operator.models.source import Source

_LOADED = re.compile(r"config[.]json|.*[.](index[.]json|safetensors|bin|pt|pth|py)")
_TRAINERS_OWN = re.compile(r"(training_args|training_state|trainer_state|optimizer|scheduler|scaler|rng_state).*")
_PICKLED = re.compile(r"(?!mask_embedding).*[.](bin|pt|pth)")
_UNFINISHED = (Damage.EMPTY, Damage.CUT_SHORT, Damage.MALFORMED, Damage.BROKEN_LINK)


def content_of(source: Source, shards: set[str]) -> str:
    """A hash of the files that an engine loads. A model card, a log or an optimizer's state does not change it."""
    digest = hashlib.sha256()
    for path, file in source.files.items():
        if path in shards or _is_loaded(path):
            # Where a mirror gives no hash, any commit may have changed the file.
            mark = source.fingerprint([path]) if isinstance(source, FolderSource) else file.digest or source.commit
            digest.update(f"{path}\0{mark}\0".encode())
    return digest.hexdigest()[:40]


def what_is_unfinished(repo: Repo, *, needs_config: bool) -> str | None:
    """Say what a trainer or an upload has not written yet, if anything. Preflight finds any other problem."""
    if damaged := next((path for path, damage in repo.damage.items() if damage.kind in _UNFINISHED), None):
        return f"{damaged} {repo.damage[damaged]}"
    needed = [*[CONFIG] * needs_config, *repo.shards]
    if missing := next((path for path in needed if path not in repo.files), None):
        return f"{missing} is missing"
    if not repo.shards and not any(_is_loaded(path) and _PICKLED.fullmatch(path) for path in repo.files):
        return "it has no weights"
    if repo.tensors is not None and any(name not in repo.tensors for name in repo.index or ()):
        return f"{INDEX} names tensors that no shard holds"
    return None


def _is_loaded(path: str) -> bool:
    return "/" not in path and bool(_LOADED.fullmatch(path)) and not _TRAINERS_OWN.fullmatch(path)
