import os

import pytest

from testbed.images import debian
from testbed.images.buildah import temporary_buildah


@pytest.fixture(scope="session")
def buildah():
    if reason := debian.unsupported_reason():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with temporary_buildah() as buildah:
        yield buildah


@pytest.fixture(scope="session")
def base(buildah):
    return buildah.make_base()
