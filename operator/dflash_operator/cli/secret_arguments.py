"""The options with which a Job names its mounted Secrets. By hand, the environment's credentials do instead."""

import argparse
import re
from pathlib import Path

from dflash_operator.api.values import DNS_SUBDOMAIN
from dflash_operator.models.credentials import Credentials
from dflash_operator.models.faults import InputError

ROLES = ("target", "drafter", "fallback-drafter")


def add_secret_arguments(parser: argparse.ArgumentParser, roles: tuple[str, ...] = ROLES) -> None:
    usually = "By default, s3:// uses the AWS variables and files, and oci:// uses Docker's config.json."
    group = parser.add_argument_group("credentials", usually)
    group.add_argument("--secrets-dir", type=Path, metavar="DIR", help="a Secret's keys are the files in DIR/NAME")
    for role in roles:
        group.add_argument(f"--{role}-secret", type=_name, metavar="NAME", help="as its secretRef")
    group.add_argument(
        "--pull-secret", action="append", default=[], type=_name, metavar="NAME", help="for oci:// with no Secret"
    )


def credentials_of(options: argparse.Namespace, role: str) -> Credentials | None:
    own, folder = getattr(options, f"{role.replace('-', '_')}_secret"), options.secrets_dir
    if not (own or options.pull_secret):
        return None
    if folder is None:
        raise InputError("WrongUsage", "give --secrets-dir, the folder in which each Secret is a folder")
    return Credentials(folder / own if own else None, tuple(folder / name for name in options.pull_secret))


def _name(text: str) -> str:
    if not re.fullmatch(DNS_SUBDOMAIN, text):
        # It is not quoted, since it may be the secret itself.
        raise argparse.ArgumentTypeError("write a Secret's name, which is that of its folder in --secrets-dir")
    return text
