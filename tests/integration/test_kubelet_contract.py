import pytest

from testbed.harness.platform import DEFAULT_ENGINE_IMAGE
from tests.kubelet_contract import KubeletContract


@pytest.mark.usefixtures("qwen")
class TestLocalNode(KubeletContract):
    image, deadline = DEFAULT_ENGINE_IMAGE, 3
