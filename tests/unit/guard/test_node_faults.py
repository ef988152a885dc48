import pytest

from dflash_operator.guard.node_faults import fault_in_crash, fault_in_slow_start

NCCL = "INFO [pynccl.py:148] vLLM is using nccl==2.28.9\n"
LOADING = "INFO Loading model from scratch...\n"
NCCL_ERROR = "RuntimeError: NCCL error: unhandled system error"


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        ("RuntimeError: The NVIDIA driver on your system is too old (found version 12080).", "DriverTooOld"),
        ("torch.AcceleratorError: CUDA error: CUDA driver version is insufficient for CUDA runtime", "DriverTooOld"),
        ("RuntimeError: Error 803: system has unsupported display driver / cuda driver combination", "DriverTooOld"),
        ("nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13.0", "DriverTooOld"),
        (NCCL + NCCL_ERROR, "NcclStuck"),
        (NCCL + LOADING + NCCL_ERROR, None),
        (NCCL + "ValueError: no such layer", None),
        ("INFO Received request: 'Why is it that the driver version is insufficient?'\nKeyError: 7", None),
        ("INFO Received request, prompt: 'Error: CUDA driver version is insufficient'\nKeyError: 7", None),
    ],
)
def test_a_crash_is_the_nodes_only_if_its_error_says_so(log, reason):
    fault = fault_in_crash(log)
    assert (fault and fault.reason) == reason


@pytest.mark.parametrize(
    ("log", "hangs"),
    [(NCCL, True), ("sglang is using nccl==2.28.9", True), (NCCL + LOADING, False), ("", False)],
)
def test_a_slow_start_hangs_in_nccl_only_until_the_weights_load(log, hangs):
    assert bool(fault_in_slow_start(log)) == hangs
