"""The Secrets that are mounted for reading one model."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dflash_operator.models.faults import FaultError


@dataclass(frozen=True)
class Credentials:
    secret: Path | None = None
    """The folder of the model's own Secret, with a file for each key. It replaces the environment's credentials."""
    pull_secrets: tuple[Path, ...] = ()
    """The folders of the site's pull secrets, for a model in a registry that has no Secret of its own."""


def read_secret(folder: Path) -> dict[str, str]:
    """Return a mounted Secret's values by key. An optional Secret that does not exist has none."""
    try:
        files = filter(Path.is_file, folder.glob("*"))
        # A value that was saved from an editor or by `echo` ends in a newline.
        return {file.name: file.read_text("utf-8-sig", errors="replace").strip() for file in files}
    except OSError as error:
        raise unusable_secret(folder, f"cannot be read ({error.strerror}): check its volume's permissions") from None


def read_own_secret(folder: Path) -> dict[str, str]:
    if values := read_secret(folder):
        return values
    raise unusable_secret(folder, "does not exist or is empty: create it in the resource's namespace, or fix secretRef")


def unusable_secret(folder: Path, problem: str) -> FaultError:
    return FaultError("SecretUnusable", f"Secret {folder.name} {problem}")


def strip_settings() -> None:
    """Remove the newline with which a variable ends if its Secret was made from a file."""
    names = filter(re.compile("(?i)AWS_.*|.*_proxy").fullmatch, os.environ)
    os.environ.update({name: os.environ[name].strip() for name in names})
