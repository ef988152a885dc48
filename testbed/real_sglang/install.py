"""SGLang's released package, without the dependencies that it needs to run a model."""

import sys

from dflash_operator.engines.profile import spell
from dflash_operator.engines.sglang import PROFILE
from testbed.cache import cache_entry
from testbed.real_engine.steps import fingerprint, run_logged, start_afresh

PACKAGES = (f"sglang=={spell(PROFILE.newest_known)}", "msgspec==0.23.0")


def ensure_sglang():
    """Return the folder to import it from."""
    with cache_entry(f"sglang-{fingerprint(PACKAGES, sys.version)}") as (folder, is_complete):
        if not is_complete:
            start_afresh(folder)
            options = ["--no-deps", "--no-compile", "--only-binary=:all:", f"--target={folder / 'packages'}"]
            run_logged(
                "Unpacking SGLang", [sys.executable, "-m", "pip", "install", *options, *PACKAGES], folder / "log"
            )
    return folder / "packages"
