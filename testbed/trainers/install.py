"""Runs a script with a trainer's library, on the PyTorch of vLLM's environment."""

import os
from pathlib import Path

from testbed.cache import cache_entry
from testbed.real_engine.install import ensure_vllm
from testbed.real_engine.steps import fingerprint, run_logged, start_afresh

ROOT = Path(__file__).parents[2]
REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def ensure_trainers(python):
    with cache_entry(f"trainers-{fingerprint(REQUIREMENTS.read_text(), str(python))}") as (folder, is_complete):
        packages = folder / "packages"
        if not is_complete:
            start_afresh(folder)
            pip_install = [python, "-m", "pip", "install", "--no-compile", "--no-deps", "--only-binary=:all:"]
            command = [*pip_install, "--target", packages, "--requirement", REQUIREMENTS]
            run_logged("Installing the trainers", command, folder / "install.log")
    return packages


def run_with_trainers(module, *arguments, log):
    python = ensure_vllm().python
    search_path = os.pathsep.join(map(str, (ROOT, ensure_trainers(python))))
    environment = os.environ | {"PYTHONPATH": search_path, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    run_logged(f"Running {module}", [python, "-m", module, *arguments], log, environment)
