"""Whether this machine can run the pinned CPU build of vLLM."""

import os
import platform
import shutil
import sys
from pathlib import Path

GIB = 2**30

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
OLDEST_GLIBC = (2, 28)
# While a candidate is tried, the engine that it would replace still runs.
MEMORY_BYTES = 7 * GIB
# PyTorch may come with CUDA's libraries, which are most of this.
INSTALL_BYTES = 10 * GIB


def why_build_cannot_run():
    system, architecture = platform.system(), platform.machine()
    if system != "Linux" or architecture not in ("x86_64", "aarch64"):
        return f"the CPU build of vLLM needs Linux on x86_64 or aarch64, and this is {system} on {architecture}"
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        return "the CPU build of vLLM needs glibc {}.{} or later".format(*OLDEST_GLIBC)
    if architecture == "x86_64" and "avx2" not in Path("/proc/cpuinfo").read_text().split():
        return "the CPU build of vLLM needs a processor with AVX2"
    if not shutil.which("lscpu"):
        return "the CPU build of vLLM needs the lscpu command, from util-linux"
    python = "{}.{}".format(*sys.version_info)
    if python not in PYTHONS or sys.implementation.name != "cpython" or "t" in sys.abiflags:
        return f"the CPU build of vLLM needs a standard CPython {PYTHONS[0]} to {PYTHONS[-1]}, and this is {python}"
    return None


def why_memory_is_short():
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        memory = min(memory, int(limit))
    if memory < MEMORY_BYTES:
        return f"two engines need {MEMORY_BYTES // GIB} GiB of memory, and there are {memory / GIB:.1f}"
    return None


def why_disk_is_short(folder):
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if free < INSTALL_BYTES:
        return (
            f"installing vLLM needs up to {INSTALL_BYTES // GIB} GiB, and {folder} has {free / GIB:.1f} free; "
            "set DFLASH_CACHE to a folder on another disk"
        )
    return None
