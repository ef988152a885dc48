"""Builds botocore's client from a model's Secret, or else from the environment and the user's AWS files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.config import Config

from dflash_operator.models.credentials import read_own_secret, strip_settings, unusable_secret
from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.models.retrying import CONNECT_SECONDS, SILENCE_SECONDS
from dflash_operator.models.s3.variables import ENDPOINT, REGION, USE_HTTPS, VIRTUAL_BUCKET

CONNECTIONS = 12

_KEYS = {
    "aws_access_key_id": ("AWS_ACCESS_KEY_ID", "awsAccessKeyID"),
    "aws_secret_access_key": ("AWS_SECRET_ACCESS_KEY", "awsSecretAccessKey"),
    "aws_session_token": ("AWS_SESSION_TOKEN",),
}
_CA_BUNDLE = ("AWS_CA_BUNDLE", "ca.crt")


def connect(secret: Path | None) -> tuple[Any, bool]:
    """Return a client, and whether it signs its requests. With no credentials it can still read a public bucket."""
    strip_settings()
    values = read_own_secret(secret) if secret else {}
    settings, session = os.environ | values, botocore.session.Session()
    try:
        if region := _first(values, REGION) or _first(os.environ, REGION):
            session.set_config_variable("region", region)
        keys = _keys_of(secret, values) if secret else {}
        is_signed = bool(keys) if secret else _has_credentials(session)
        config = Config(
            signature_version=None if is_signed else UNSIGNED,
            connect_timeout=CONNECT_SECONDS,
            read_timeout=SILENCE_SECONDS,
            retries={"total_max_attempts": 1},
            max_pool_connections=2 * CONNECTIONS,
            response_checksum_validation="when_required",
            s3={"addressing_style": "virtual"} if settings.get(VIRTUAL_BUCKET, "").lower() == "true" else None,
        )
        own_bundle = next((str(secret / name) for name in _CA_BUNDLE if secret and name in values), None)
        bundle = own_bundle or session.get_config_variable("ca_bundle") or os.environ.get("SSL_CERT_FILE") or None
        endpoint = _endpoint(values) or _endpoint(os.environ)
        return session.create_client("s3", endpoint_url=endpoint, verify=bundle, config=config, **keys), is_signed
    except (exceptions.ProfileNotFound, exceptions.ConfigParseError, exceptions.InvalidRegionError) as error:
        raise InputError("BadAwsSettings", f"{error} Correct the AWS_* settings or the files in ~/.aws") from None
    except (exceptions.BotoCoreError, ValueError) as error:
        # Its text may quote an endpoint's password.
        message = f"cannot set up the S3 client ({type(error).__name__}): check the endpoint and the AWS_* settings"
        raise InputError("BadAwsSettings", message) from None


def _keys_of(secret: Path, values: Mapping[str, str]) -> dict[str, str]:
    keys = {argument: value for argument, names in _KEYS.items() if (value := _first(values, names))}
    is_for_a_public_bucket = not keys and _first(values, ENDPOINT)
    if not is_for_a_public_bucket and not keys.keys() >= {"aws_access_key_id", "aws_secret_access_key"}:
        raise unusable_secret(secret, "needs the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for an s3:// model")
    if not all(re.fullmatch("[ -~]+", value) for value in keys.values()):
        raise unusable_secret(secret, "has a line break or an odd character inside a key: store each value alone")
    return keys


def _has_credentials(session: Any) -> bool:
    """Get the credentials now, so that a role that cannot be assumed is not reported as the bucket's fault."""
    try:
        found = session.get_credentials()
        return bool(found and found.get_frozen_credentials())
    except (exceptions.ProfileNotFound, exceptions.ConfigParseError):
        raise
    except (exceptions.BotoCoreError, exceptions.ClientError, OSError, ValueError) as error:
        cause = error.response.get("Error", {}).get("Code") if isinstance(error, exceptions.ClientError) else None
        raise FaultError(
            "CredentialsUnavailable",
            f"could not get AWS credentials ({cause or type(error).__name__}): check the service account's role and"
            " its trust policy, or by hand, the AWS_* variables and the profile's login",
        ) from None


def _endpoint(settings: Mapping[str, str]) -> str | None:
    if not (endpoint := _first(settings, ENDPOINT)):
        return None
    if "://" not in endpoint:
        is_plain = settings.get(USE_HTTPS, "").strip().lower() in ("0", "false")
        endpoint = f"{'http' if is_plain else 'https'}://{endpoint}"
    if not re.fullmatch(r"https?://[^\s@/?#]+(/[^\s@?#]*)?", endpoint):
        raise InputError("BadEndpoint", "the S3 endpoint is not an address: write it as https://host, with no login")
    return endpoint


def _first(settings: Mapping[str, str], names: tuple[str, ...]) -> str | None:
    return next(filter(None, (settings.get(name, "").strip() for name in names)), None)
