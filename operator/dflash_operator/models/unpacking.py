"""The transfer of a packed model: its layers are downloaded and verified, and only then unpacked.

A compressed stream cannot be entered in the middle, so keeping the archives on disk is what lets a fetch resume.
"""

import contextlib
import logging
import shutil
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from dflash_operator.models.archives import Tree
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.packed import PackedSource, folder_of_the_model, not_a_model
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.source import RepoFile
from dflash_operator.models.store import Store
from dflash_operator.models.transfer import Transfer
from dflash_operator.models.writing import append, one_ahead

log = logging.getLogger(__name__)


class Unpacking(Transfer):
    def __init__(self, source: PackedSource, store: Store, progress: TransferProgress) -> None:
        self._packed, self._store = source, store
        self._work = store.unpacking_folder(source.commit)
        self._tree, self._applied = self._work / "tree", self._work / "applied"
        super().__init__(source, self._work / "layers", progress)
        self.files = {name: file for name, file in source.files.items() if not (self._applied / name).exists()}

    def tidy(self) -> None:
        super().tidy()
        # The store does not know which layer a file came from, so a damaged copy is of no use.
        shutil.rmtree(self._store.partial_folder(self._packed.commit), ignore_errors=True)

    def run(self) -> Mapping[str, RepoFile]:
        source = self._packed
        self._progress.advance(source.size - sum(file.size or 0 for file in self.files.values()))
        super().run()
        log.info("unpacking %s", source.name)
        for folder in (self._tree, self._applied):
            folder.mkdir(exist_ok=True)
        tree = Tree(source.name, self._tree, source.root, self._store.require_space)
        for name in self.files:
            if path := source.layers[int(name)].path:
                tree.add_file(path, self._folder / name)
            else:
                tree.add_archive(self._folder / name)
            (self._applied / name).touch()
            (self._folder / name).unlink(missing_ok=True)
        return self._move_into_place(tree.finish())

    def _save(self, file: RepoFile, path: Path, chunks: Iterator[bytes]) -> None:
        """An archive need not reach the disk: it is soon removed, and is hashed again if a fetch resumes."""
        is_kept = self._packed.layers[int(file.path)].path is not None
        # A whole model is often one layer, which would otherwise keep only one core busy.
        with contextlib.closing(one_ahead(partial(next, chunks, b""))) as ahead:
            append(path, ahead, durably=is_kept)

    def _move_into_place(self, root: Path) -> Mapping[str, RepoFile]:
        name, copy = self._packed.name, self._store.partial_folder(self._packed.commit)
        if not (root.is_dir() and (files := FolderSource(root, name).files)):
            raise not_a_model(name, f"has no files under /{self._packed.root}")
        # First, so that a kill cannot leave the marks without the files.
        shutil.rmtree(self._applied)
        (root / folder_of_the_model(files)).rename(copy)
        shutil.rmtree(self._work)
        return FolderSource(copy, name).files
