"""Applies diffs of an engine's repository to its installed package: apply_patches.py PACKAGE FOLDER

It fails unless every diff takes full effect, since an image that only seems patched is the worst outcome.
"""

import codecs
import compileall
import importlib.util
import re
import subprocess
import sys
from pathlib import Path, PurePosixPath

_SECTION = re.compile(r"^(?=diff --git )", re.MULTILINE)
_NEEDS_A_BUILD = re.compile(r".*\.(c|cc|cpp|cu|cuh|h|hpp|rs|cmake)|(.*/)?CMakeLists\.txt|setup\.py|requirements/.*")
# vLLM keeps its package at the top of the repository, and SGLang under python/.
_PACKAGE_PARENTS = ((), ("python",))


class Refusal(Exception):
    pass


def main(package: str, folder: Path) -> None:
    found = importlib.util.find_spec(package)
    if found is None or found.origin is None:
        raise Refusal(f"the base's python3 has no package {package}: check BASE, or set PACKAGE")
    for diff in sorted(folder.iterdir()):
        try:
            _apply(_text_of(diff), Path(found.origin).parent)
        except Refusal as refusal:
            raise Refusal(f"{diff.name}: {refusal}") from None


def _text_of(diff: Path) -> str:
    """PowerShell saves a diff as UTF-16, with CRLF."""
    content = diff.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\r\n", "\n")


def _apply(diff: str, installed: Path) -> None:
    applied = 0
    for section in _SECTION.split(diff)[1:]:
        path = PurePosixPath(section.partition("\n")[0].rpartition(" b/")[2])
        parents = next((p for p in _PACKAGE_PARENTS if path.parts[: len(p) + 1] == (*p, installed.name)), None)
        if parents is not None:
            _patch(section, installed.parent, PurePosixPath(*path.parts[len(parents) :]), strip=len(parents) + 1)
            applied += 1
        elif _NEEDS_A_BUILD.fullmatch(str(path)):
            raise Refusal(f"it changes {path}, which takes a build of the engine from source")
        else:
            print(f"leaving out {path}, which is not installed", flush=True)
    if not applied:
        raise Refusal(f"it changes nothing in {installed.name}/: give the output of git diff or gh pr diff")


def _patch(section: str, folder: Path, path: PurePosixPath, *, strip: int) -> None:
    command = ["patch", f"--strip={strip}", "--forward", "--batch", "--fuzz=0", "--no-backup-if-mismatch"]
    if subprocess.run(command, cwd=folder, input=section.encode()).returncode:
        raise Refusal(f"its change to {path} does not fit, or is there already: rebase it on the base's version")
    if (folder / path).exists() and not compileall.compile_file(folder / path, force=True, quiet=1):
        raise Refusal(f"it leaves {path} with a syntax error")


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except Refusal as refusal:
        sys.exit(f"error: {refusal}")
