"""One poll of a drafter's source: which checkpoint is there, and whether it is completely written."""

import time
from collections.abc import Callable, Collection

from dflash_operator.api.reports import LookReport
from dflash_operator.models.checkpoint import content_of, what_is_unfinished
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.packed import PackedSource
from dflash_operator.models.reading import read_repo
from dflash_operator.models.source import Overwritable, ShowsUploads, Source


def look(
    open_source: Callable[[], Source], known: Collection[str], settle_seconds: float, *, needs_config: bool
) -> LookReport:
    """Poll the source. Known content needs only a listing. New content must be complete and stay unchanged."""
    source = open_source()
    if isinstance(source, PackedSource):
        return LookReport(commit=source.commit, content=source.commit)
    if (content := content_of(source, set())) in known:
        return LookReport(commit=source.commit, content=content)
    repo = read_repo(source, with_tokenizer=False)
    report = LookReport(commit=repo.commit, content=repo.content or content)
    unfinished = what_is_unfinished(repo, needs_config=needs_config)
    if isinstance(source, ShowsUploads) and not unfinished:
        unfinished = next((f"{path} is still being uploaded" for path in source.uploads()), None)
    if settle_seconds and not unfinished and report.content not in known:
        # Shards of two checkpoints have the same shapes, so only waiting can reveal a mix of the two.
        time.sleep(settle_seconds)
        if _has_moved(source, open_source(), set(repo.shards)):
            unfinished = "it is still being written"
    return report.replace(unfinished=unfinished)


def _has_moved(before: Source, after: Source, shards: set[str]) -> bool:
    if isinstance(before, FolderSource) and isinstance(after, FolderSource):
        # A fetch would refuse the folder for a write to any file.
        return (before.files, before.modified) != (after.files, after.modified)
    if isinstance(before, Overwritable):
        is_uploading = isinstance(after, ShowsUploads) and bool(after.uploads())
        return is_uploading or before.commit != after.commit
    return content_of(before, shards) != content_of(after, shards)
