"""An earlier operator, taken from git history, for tests of an upgrade.

It brings its own code, chart and CRD. It runs on the libraries that are installed for this checkout.
"""

import json
import subprocess
import sys

from testbed.harness.platform import ROOT
from testbed.local_cluster import Image, in_cluster

_DFLASHCTL = """\
import json, sys

sys.path.insert(0, {source!r})
from dflash_operator.cli import main

with open({runs!r}, "a") as runs:
    runs.write(json.dumps([sys.argv[1], main.__file__]) + "\\n")
sys.exit(main.main())
"""


class HistoryError(Exception):
    """This copy of the project lacks the commit."""


class OldRelease:
    """Unpacks a commit into `folder`, and offers it as an image of the local cluster."""

    def __init__(self, commit, folder):
        _unpack(commit, folder)
        self.source, self.chart, self.crds = folder / "operator", folder / "charts" / "dflash-operator", folder / "crds"
        self._runs, script = folder / "runs.jsonl", folder / "dflashctl"
        self._runs.touch()
        script.write_text(_DFLASHCTL.format(source=str(self.source), runs=str(self._runs)))
        self.image_name = f"dflash-operator:{commit[:7]}"
        self.image = Image({"dflashctl": [sys.executable, "-P", in_cluster.__file__, str(script)]})

    def runs(self):
        """Return (subcommand, the file that its entry point was loaded from) for every start of the image so far."""
        return [tuple(json.loads(line)) for line in self._runs.read_text().splitlines()]


def _unpack(commit, folder):
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "operator", "charts", "crds"], capture_output=True)
    if archive.returncode:
        raise HistoryError(
            f"The upgrade test needs commit {commit[:7]} from the project's git history. In a shallow clone, run"
            f" `git fetch --unshallow` first. git says: {archive.stderr.decode(errors='replace').strip()}"
        )
    subprocess.run(["tar", "-x", "-f", "-", "-C", folder], input=archive.stdout, check=True)
