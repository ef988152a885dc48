"""Turns a model's address, as a user writes it, into a source of files."""

import os
from pathlib import Path

from dflash_operator.api.uri import URI_HELP, BucketFolder, ClaimFolder, HubRepo, Location, RegistryArtifact, parse_uri
from dflash_operator.models.credentials import Credentials
from dflash_operator.models.faults import InputError
from dflash_operator.models.folder import FolderSource, snapshot_of
from dflash_operator.models.source import Source

Address = Location | Path


def parse_address(text: str) -> Address:
    """Parse a folder or a URI. As in the engines, an existing folder wins over a repo of the same name."""
    if "://" not in text and (os.path.lexists(text) or text.startswith(("/", ".", "~"))):
        return Path(os.path.expanduser(text))  # noqa: PTH111  Path's own raises for an unknown user
    try:
        return parse_uri(text)
    except ValueError as error:
        if "://" in text:
            raise InputError("BadAddress", str(error)) from None
        raise InputError("BadAddress", f"{text!r} is neither a folder nor a model's address: {URI_HELP}") from None


def open_source(
    address: Address, commit: str | None = None, claims_dir: Path | None = None, credentials: Credentials | None = None
) -> Source:
    """Open the model at an address. If a commit is given, open exactly that version or raise a fault."""
    # Importing any of the clients takes longer than checking a folder.
    if isinstance(address, HubRepo):
        from dflash_operator.models.hub import HubSource

        return HubSource(address, commit)
    if isinstance(address, BucketFolder):
        from dflash_operator.models.s3.source import BucketSource

        return BucketSource(address, commit, credentials.secret if credentials else None)
    if isinstance(address, RegistryArtifact):
        from dflash_operator.models.oci.source import open_artifact

        return open_artifact(address, commit, credentials or Credentials())
    folder = _on_claim(address, claims_dir) if isinstance(address, ClaimFolder) else FolderSource(snapshot_of(address))
    if commit:
        folder.require_fingerprint(commit)
    return folder


def _on_claim(address: ClaimFolder, claims_dir: Path | None) -> FolderSource:
    if claims_dir is None:
        raise InputError(
            "ClaimNotMounted",
            f"{address} is on a claim: give --claims-dir, a folder in which the claim is mounted as {address.claim}/",
        )
    claim = claims_dir / address.claim
    return FolderSource(claim / address.path, str(address), boundary=claim)
