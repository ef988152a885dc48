"""Lays a model's folder out in layers, as ModelPack's tools and image builders do."""

import gzip
import io
import sys
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

IMAGE_CONFIG = "application/vnd.oci.image.config.v1+json"
MODEL_CONFIG = "application/vnd.cncf.model.config.v1+json"

_COMPRESS = {"tar": bytes, "tar+gzip": lambda data: gzip.compress(data, 1, mtime=0), "tar+zstd": zstd.compress}


@dataclass
class Layer:
    media_type: str
    data: bytes
    annotations: dict = field(default_factory=dict)


@dataclass
class Special:
    """An entry that is not a plain file, such as Special(tarfile.SYMTYPE, "/bin/busybox")."""

    type: bytes
    target: str = ""


def files_of(folder, under=""):
    paths = sorted(filter(Path.is_file, folder.rglob("*")))
    return {f"{under}{path.relative_to(folder)}": path.read_bytes() for path in paths}


def archive(entries, packing="tar+gzip"):
    """`entries` maps each name to its bytes, or to a Special."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, Special):
                entry.type, entry.linkname = content.type, content.target
                tar.addfile(entry)
            else:
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return _COMPRESS[packing](output.getvalue())


def image_layer(entries):
    return Layer("application/vnd.oci.image.layer.v1.tar+gzip", archive(entries))


def image_layers(folder):
    """As from a Dockerfile with FROM busybox and COPY . /models."""
    base = {
        "bin": Special(tarfile.DIRTYPE),
        "bin/busybox": b"\x7fELF",
        "bin/sh": Special(tarfile.LNKTYPE, "bin/busybox"),
        "dev/null": Special(tarfile.CHRTYPE),
        "etc/mtab": Special(tarfile.SYMTYPE, "/proc/mounts"),
    }
    return [image_layer(base), image_layer({"models": Special(tarfile.DIRTYPE)} | files_of(folder, "models/"))]


def modelpack_layers(folder, packing):
    return [
        Layer(
            f"application/vnd.cncf.model.{'weight' if path.endswith('.safetensors') else 'weight.config'}.v1.{packing}",
            data if packing == "raw" else archive({path: data}, packing),
            {"org.cncf.model.filepath": path},
        )
        for path, data in files_of(folder).items()
    ]
