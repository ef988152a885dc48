from testbed.vm.images import ENGINE_IMAGE
from tests.kubelet_contract import KubeletContract


class TestRealKubelet(KubeletContract):
    image, deadline = ENGINE_IMAGE, 40
