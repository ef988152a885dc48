"""Says at once, before anything is installed, if the demo cannot run here. It needs only the standard library."""

import os
import platform
import sys

from testbed.real_engine import machine


def why_not():
    system, architecture = platform.system(), platform.machine()
    if (system, architecture) != ("Linux", "x86_64"):
        return f"its Kubernetes control plane needs Linux on x86-64, and this is {system} on {architecture}"
    if os.environ.get("DFLASH_VLLM"):
        return None
    return machine.why_build_cannot_run() or machine.why_memory_is_short()


if __name__ == "__main__" and (reason := why_not()):
    sys.exit(f"The demo cannot run here: {reason}.")
