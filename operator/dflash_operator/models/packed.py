"""A model whose files are inside archives. Nothing of it can be read until a fetch has unpacked them."""

import re
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import cached_property

from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.models.source import RepoFile

# Weights shrink little: gzip leaves about four fifths of bfloat16.
_USUAL_GROWTH = 1.3
_MARKS_A_MODEL = re.compile(r"(^|/)config[.]json$|[.]safetensors$")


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
    """Raised by whatever would read a packed model's files."""

    def __init__(self, source: PackedSource) -> None:
        super().__init__(
            "ModelIsPacked",
            f"{source.name} is packed in archives, which cannot be read in part. Run dflashctl fetch --store DIR first,"
            " and then give the folder that it prints, or the same --store",
        )
        self.commit = source.commit


def folder_of_the_model(paths: Iterable[str]) -> str:
    """Find the model among an artifact's files, since `oras push REF my-model` keeps the folder's name in each path.

    Return its folder with a slash at the end, or nothing if the model is at the top or there are several.
    """
    folders = {path[: path.rfind("/") + 1] for path in paths if _MARKS_A_MODEL.search(path)}
    top = min(folders, key=len, default="")
    return top if all(folder.startswith(top) for folder in folders) else ""


def not_a_model(name: str, why: str) -> InputError:
    fix = "push the model's files with oras or as a ModelPack artifact, or in an image, put them under /models"
    return InputError("NotAModel", f"{name} {why}: {fix}")
