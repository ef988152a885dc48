"""Puts the models where a local engine can read them."""

from dataclasses import dataclass
from pathlib import Path

from dflash_operator.api.uri import ClaimFolder
from dflash_operator.models.fetching import Wanted
from dflash_operator.models.folder import snapshot_of
from dflash_operator.models.local_cache import fetched_folder
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.store import Store


@dataclass(frozen=True)
class ModelFiles:
    store: Store
    """Holds downloaded models, which are kept for later runs."""
    scratch: Store
    claims_dir: Path | None
    progress: TransferProgress

    def target(self, model: Wanted) -> Path:
        """Return the target's folder. A local folder is read in place."""
        match model.address:
            case Path() as folder:
                return snapshot_of(folder).absolute()
            case ClaimFolder(name=name) if self.claims_dir:
                return (self.claims_dir / name).absolute()
        return self._fetched(model)

    def drafter(self, model: Wanted) -> Path:
        """Return a copy of the drafter, since a trainer may overwrite the original between two starts."""
        return self._fetched(model)

    def _fetched(self, model: Wanted) -> Path:
        store = self.scratch if isinstance(model.address, Path | ClaimFolder) else self.store
        return fetched_folder(store, model, self.progress, self.claims_dir)
