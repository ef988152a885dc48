"""A model whose files are inside archives. Nothing of it can be read until a fetch has unpacked them."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property

from dflash_operator.models.faults import FaultError
from dflash_operator.models.source import RepoFile

# Weights shrink little: gzip leaves about four fifths of bfloat16.
_USUAL_GROWTH = 1.3


@dataclass(frozen=True)
class Layer:
    digest: str
    """Its SHA-256, in hex."""
    size: int
    path: str | None = None
    """The file that it is. None for an archive."""


@dataclass
class PackedSource:
    """As a source, its files are the layers, named by their positions."""

    name: str
    commit: str
    digest: str
    layers: tuple[Layer, ...]
    root: str
    """The folder of the archives that holds the model. Empty if they hold nothing else."""
    stream_layer: Callable[[Layer, int, int | None], Generator[bytes]]
    repo_id: str | None = None
    broken_links: tuple[str, ...] = ()
    has_archives = True

    def __post_init__(self) -> None:
        self.files = {str(n): RepoFile(str(n), layer.size, layer.digest) for n, layer in enumerate(self.layers)}

    def stream(self, path: str, start: int = 0, end: int | None = None) -> Generator[bytes]:
        return self.stream_layer(self.layers[int(path)], start, end)

    @cached_property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def room(self) -> int:
        """Estimate the most space that a fetch takes. Each archive is removed as soon as it is unpacked."""
        archives = [layer.size for layer in self.layers if layer.path is None]
        return self.size + int(sum(archives) * (_USUAL_GROWTH - 1)) + max(archives)


class PackedError(FaultError):
    """Raised by whatever would read a packed model's files. It carries what is known without them."""

    def __init__(self, source: PackedSource) -> None:
        super().__init__(
            "ModelIsPacked",
            f"{source.name} is packed in archives, which cannot be read in part. Run dflashctl fetch --store DIR first,"
            " and then give the folder that it prints, or the same --store",
        )
        self.commit, self.digest, self.size, self.room = source.commit, source.digest, source.size, source.room
