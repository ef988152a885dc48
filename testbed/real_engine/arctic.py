"""arctic-inference, which vLLM needs for suffix decoding before 0.34. It has no wheel, so this needs a C++ compiler."""

import os

from testbed.cache import cache_entry
from testbed.real_engine.install import ensure_vllm
from testbed.real_engine.steps import fingerprint, run_logged, start_afresh

PACKAGE = "arctic-inference==0.1.1"
# Its own list of build tools would bring a second PyTorch.
BUILD_TOOLS = ("cmake<4", "grpcio-tools", "nanobind==2.9.2", "ninja", "setuptools", "wheel")


def ensure_arctic():
    """Return a folder for PYTHONPATH. vLLM's own environment stays as it is."""
    python = ensure_vllm().python
    with cache_entry(f"arctic-{fingerprint(PACKAGE, BUILD_TOOLS, str(python))}") as (folder, is_complete):
        tools, packages, log = folder / "tools", folder / "packages", folder / "install.log"
        if not is_complete:
            start_afresh(folder)
            install = [python, "-m", "pip", "install", "--progress-bar=off", "--target"]
            run_logged("Installing build tools", [*install, tools, *BUILD_TOOLS], log)
            with_tools = os.environ | {"PYTHONPATH": str(tools), "PATH": f"{tools / 'bin'}:{os.environ['PATH']}"}
            build = [*install, packages, "--no-deps", "--no-build-isolation", PACKAGE]
            run_logged("Building arctic-inference", build, log, with_tools)
    return packages
