from tests.kubelet_contract import KubeletContract


class TestRealKubelet(KubeletContract):
    deadline = 40
