"""Recognises a step that downloads a model into a folder, so that the folder leads back to the repo."""

import posixpath

from dflash_operator.engines.profile import Flags

_AWS_SWITCHES = ("--recursive", "--quiet", "--no-progress", "--only-show-errors", "--delete")


def download_by(words: list[str]) -> dict[str, str]:
    """Return the folder that a command fills, with the model's URI. It is empty for any other command."""
    match words:
        case [program, "download", repo, *rest] if posixpath.basename(program) in ("hf", "huggingface-cli"):
            folder, revision = Flags(rest).text("--local-dir", ""), Flags(rest).text("--revision", "")
            return {posixpath.normpath(folder): f"hf://{repo}@{revision}".removesuffix("@")} if folder else {}
        case [program, "s3", "cp" | "sync", *rest] if posixpath.basename(program) == "aws":
            return _whole_prefix([word for word in rest if word not in _AWS_SWITCHES])
        case [program, "pull", artifact, *rest] if posixpath.basename(program) == "oras":
            folder = Flags(rest).text("--output", "") or Flags(rest).text("-o", "")
            return {posixpath.normpath(folder): f"oci://{artifact}"} if folder else {}
        case [uri, folder] if uri.startswith(("hf://", "pvc://", "s3://")):  # KServe's storage initializer
            return {posixpath.normpath(folder): uri}
    return {}


def _whole_prefix(words: list[str]) -> dict[str, str]:
    """Recognise a plain copy. With a filter or an endpoint among the words, the URI alone would mean something else."""
    match words:
        case [uri, folder] if uri.startswith("s3://") and "://" not in folder:
            return {posixpath.normpath(folder): uri}
    return {}
