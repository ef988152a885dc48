"""Carries over a model that the old engine read from a bucket itself. From now on a Job fetches it."""

import re
import shlex

from dflash_operator.api.model import Json
from dflash_operator.api.uri import BucketFolder, RegistryArtifact, parse_uri
from dflash_operator.importing.conversion import Conversion
from dflash_operator.importing.variables import is_known
from dflash_operator.models.s3.variables import ENDPOINT, REGION, USE_HTTPS, VIRTUAL_BUCKET

_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SETTINGS = (*ENDPOINT, *REGION, USE_HTTPS, VIRTUAL_BUCKET)
_STREAMERS_ENDPOINT = "RUNAI_STREAMER_S3_ENDPOINT"
_NEEDLESS = re.compile("RUNAI_STREAMER_.*|AWS_EC2_METADATA_DISABLED")
_WHY = "a Job fetches the models, and the engine reads them from its disk"


def carry_bucket_access(conversion: Conversion) -> None:
    sources = [source for role in ("target", "drafter") if (source := conversion.spec.get(role))]
    if any(isinstance(parse_uri(source["uri"]), RegistryArtifact) for source in sources):
        conversion.notes.to_do("If the registry needs a login, name its Secret in secretRef, or in the pull secrets.")
    in_buckets = [source for source in sources if isinstance(parse_uri(source["uri"]), BucketFolder)]
    if not in_buckets:
        return
    _drop_the_streamer(conversion)
    if reference := _secret_reference(conversion):
        for source in in_buckets:
            source["secretRef"] = dict(reference)
    else:
        conversion.notes.to_do(
            "The Jobs read the bucket with the service account's role. If it has none, put the AWS_* keys in a Secret"
            " and name that in secretRef."
        )


def _drop_the_streamer(conversion: Conversion) -> None:
    options, env = conversion.options, conversion.env
    # The sharded format stays, because it says how the files are laid out.
    if options.peek("--load-format") == ["runai_streamer"]:
        for flag in ("--load-format", "--model-loader-extra-config"):
            if options.take(flag):
                conversion.notes.left_out(flag, _WHY)
    if _STREAMERS_ENDPOINT in env and env.keys().isdisjoint(ENDPOINT):
        env["AWS_ENDPOINT_URL"] = env[_STREAMERS_ENDPOINT]
    for name in filter(_NEEDLESS.fullmatch, list(env)):
        del env[name]
        conversion.notes.left_out(name, _WHY)


def _secret_reference(conversion: Conversion) -> Json | None:
    """Take the AWS variables from the engine. Their Secret is reused if it has them all, under their own names."""
    given = {name: conversion.env.pop(name) for name in (*_KEYS, *_SETTINGS) if name in conversion.env}
    if not given:
        return None
    holders = {_secret_holding(conversion, name, value) for name, value in given.items()}
    if len(holders) == 1 and (holder := holders.pop()):
        conversion.notes.changed(f"Only the Jobs get the AWS variables now, from Secret {holder}.")
        return {"name": holder}
    name, namespace = f"{conversion.name}-bucket", conversion.workload.metadata.get("namespace")
    words = [
        f"kubectl create secret generic {name}",
        *([f"--namespace={shlex.quote(namespace)}"] if namespace else []),
        *(f"--from-literal={key}={_shown(conversion, key, value)}" for key, value in given.items()),
    ]
    conversion.notes.to_do(f"Only the Jobs get the AWS variables now. Put them in a Secret: {' '.join(words)}")
    return {"name": name}


def _secret_holding(conversion: Conversion, name: str, value: str) -> str | None:
    match conversion.source_of(name, value):
        case {"secretKeyRef": {"name": str(secret), "key": key}} if key == name:
            return secret
    return None


def _shown(conversion: Conversion, name: str, value: str) -> str:
    is_plain = name in _SETTINGS and is_known(value) and not conversion.secrets.are_in(value)
    return shlex.quote(value) if is_plain else "..."
