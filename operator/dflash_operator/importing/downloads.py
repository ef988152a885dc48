"""Recognises a step that downloads a model into a folder, so that the folder leads back to the repo."""

import posixpath

from dflash_operator.engines.profile import Flags


def download_by(words: list[str]) -> dict[str, str]:
    """Return the folder that a command fills, with the model's URI. It is empty for any other command."""
    match words:
        case [program, "download", repo, *rest] if posixpath.basename(program) in ("hf", "huggingface-cli"):
            folder, revision = Flags(rest).text("--local-dir", ""), Flags(rest).text("--revision", "")
            return {posixpath.normpath(folder): f"hf://{repo}@{revision}".removesuffix("@")} if folder else {}
        case [uri, folder] if uri.startswith(("hf://", "pvc://")):  # KServe's storage initializer
            return {posixpath.normpath(folder): uri}
    return {}
