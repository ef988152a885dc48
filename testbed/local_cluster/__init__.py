"""A real Kubernetes control plane on loopback, with a local node that runs containers as processes."""

from .api import ApiError
from .base import KubectlError
from .binaries import unsupported_reason
from .cluster import LocalCluster
from .image import Image

__all__ = ["ApiError", "Image", "KubectlError", "LocalCluster", "unsupported_reason"]
