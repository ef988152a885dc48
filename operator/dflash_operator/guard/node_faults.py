"""Recognises the failures of an engine that its node causes. Every method fails alike there, so they reject nothing."""

import re

from dflash_operator.api import reasons
from dflash_operator.api.reports import Fault
from dflash_operator.guard.engine_log import error_lines, telling_lines

DRIVER_FIX = (
    "Upgrade the NVIDIA driver to R580 or later, which the default images need, or set engine.image to a build for"
    " an older CUDA."
)

# From the CUDA runtime, PyTorch and NVIDIA's container toolkit.
_OLD_DRIVER = re.compile(
    "driver version is insufficient|driver on your system is too old|unsatisfied condition: cuda"
    "|unsupported display driver / cuda driver combination|forward compatibility was attempted"
)
_NCCL_BEGINS = " is using nccl=="
_NCCL_IS_DONE = re.compile("Loading model from scratch|Starting to load model|Load weight begin")
_NCCL_FIX = (
    "Its GPUs may be unable to reach each other directly. Set NCCL_P2P_DISABLE=1 in engine.env and add"
    " --disable-custom-all-reduce to engine.extraArgs, or turn off ACS and the IOMMU on the node."
)


def fault_in_crash(log: str) -> Fault | None:
    """Only error lines count, since the log of a serving engine may quote prompts."""
    errors = error_lines(log)
    if found := next(filter(_OLD_DRIVER.search, errors), None):
        message = f"the node's driver cannot run the engine's image ({telling_lines(found)}). {DRIVER_FIX}"
        return Fault(reason=reasons.DRIVER_TOO_OLD, message=message)
    if _stopped_in_nccl(log) and (found := next((line for line in errors if "NCCL" in line), None)):
        return Fault(reason=reasons.NCCL_STUCK, message=f"NCCL failed to start ({telling_lines(found)}). {_NCCL_FIX}")
    return None


def fault_in_slow_start(log: str) -> Fault | None:
    if _stopped_in_nccl(log):
        return Fault(reason=reasons.NCCL_STUCK, message=f"the engine hangs while NCCL starts. {_NCCL_FIX}")
    return None


def _stopped_in_nccl(log: str) -> bool:
    """Whether NCCL began to start, and the weights never began to load. Speculation plays no part until they do."""
    return _NCCL_BEGINS in log and not _NCCL_IS_DONE.search(log)
