import pytest

from tests.kubelet_contract import KubeletContract


@pytest.mark.usefixtures("qwen")
class TestLocalNode(KubeletContract):
    deadline = 3
