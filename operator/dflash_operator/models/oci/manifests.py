"""Reads a manifest, and says what each of its layers is: a file of the model, or an archive."""

import posixpath
import re

from pydantic import Field

from dflash_operator.api.model import Model
from dflash_operator.models.packed import Layer
from dflash_operator.models.source import is_hidden
from dflash_operator.models.trainer_state import is_trainer_state

MEDIA_TYPES = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)

_IMAGE_CONFIGS = ("application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json")
# ModelPack's name for a file, its earlier one, and that of oras.
_NAMES = ("org.cncf.model.filepath", "org.cnai.model.filepath", "org.opencontainers.image.title")
_MODELPACK = re.compile(r"application/vnd[.](cncf|cnai)[.]model[.].*")
_TAR = re.compile(r".*[.]tar([+.](gzip|zstd))?")


class Platform(Model):
    os: str = ""
    architecture: str = ""


class Descriptor(Model):
    media_type: str = ""
    digest: str = Field(pattern="^sha256:[0-9a-f]{64}$")
    size: int = Field(ge=0)
    annotations: dict[str, str] | None = None
    platform: Platform | None = None

    @property
    def path(self) -> str | None:
        name = next(filter(None, map((self.annotations or {}).get, _NAMES)), None)
        return name and posixpath.normpath(name)


class ImageManifest(Model):
    """A manifest, or an index of them."""

    config: Descriptor | None = None
    layers: list[Descriptor] | None = None
    manifests: list[Descriptor] | None = None

    def chosen_manifest(self) -> Descriptor | None:
        """Choose from an index. The choice is the same on every machine, so that a pin always names the same files."""
        platforms = [(each, each.platform or Platform()) for each in self.manifests or ()]
        # An attestation has the platform unknown/unknown.
        usable = [pair for pair in platforms if pair[1].os != "unknown"]
        usable.sort(key=lambda pair: (pair[1].os, pair[1].architecture) != ("linux", "amd64"))
        return usable[0][0] if usable else None

    @property
    def is_image(self) -> bool:
        """oras can push with an image's config, but it names every layer."""
        has_image_config = self.config is not None and self.config.media_type in _IMAGE_CONFIGS
        return has_image_config and not all(layer.path for layer in self.layers or ())

    def model_layers(self) -> tuple[Layer, ...]:
        layers = self.layers or []
        if self.is_image or (len(layers) == 1 and re.search(r"[.](tar|tgz|tar[.](gz|zst))$", layers[0].path or "")):
            return tuple(_as_layer(layer, None) for layer in layers)
        return tuple(_as_layer(each, None if _is_archive(each) else each.path) for each in layers if _is_wanted(each))


def _as_layer(layer: Descriptor, path: str | None) -> Layer:
    return Layer(layer.digest.removeprefix("sha256:"), layer.size, path)


def _is_archive(layer: Descriptor) -> bool:
    """oras labels a plain file as a tar layer, so for it only the annotation counts."""
    if (layer.annotations or {}).get("io.deis.oras.content.unpack") == "true":
        return True
    return bool(_TAR.fullmatch(layer.media_type) and (_MODELPACK.fullmatch(layer.media_type) or not layer.path))


def _is_wanted(layer: Descriptor) -> bool:
    if ".model.dataset." in layer.media_type:
        return False
    if layer.path is None:
        return _is_archive(layer)
    return not (is_hidden(layer.path) or (_is_archive(layer) and is_trainer_state(layer.path)))
