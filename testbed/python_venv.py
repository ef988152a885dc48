"""Makes a virtual environment with a Python from conda-forge: `python -m testbed.python_venv VERSION FOLDER`."""

import subprocess
import sys

from testbed.local_cluster.binaries import install_from_conda_forge


def make_venv(version, folder):
    programs = install_from_conda_forge(
        f"python-{version}",
        # The build string picks the usual interpreter, not the free-threaded one.
        [f"python {version}.* *_cp{version.replace('.', '')}"],
        lambda: print(f"Installing Python {version} from conda-forge, once", flush=True),
    )
    subprocess.run([programs / "python3", "-m", "venv", folder], check=True)


if __name__ == "__main__":
    make_venv(*sys.argv[1:])
