"""The HTTP connection to a registry: its address, whom it trusts, and when it may do without TLS."""

import contextlib
import ipaddress
import os
import re
import ssl
from pathlib import Path

import httpx2

from dflash_operator.api.names import PLAIN_HTTP_VARIABLE
from dflash_operator.api.uri import DOCKER_HUB
from dflash_operator.models.credentials import strip_settings, unusable_secret
from dflash_operator.models.faults import InputError
from dflash_operator.models.oci.logins import CA_KEY
from dflash_operator.models.retrying import CONNECT_SECONDS, SILENCE_SECONDS


def api_host(registry: str) -> str:
    return f"registry-1.{DOCKER_HUB}" if registry == DOCKER_HUB else registry


def may_be_plain(registry: str) -> bool:
    return is_loopback(registry) or registry in re.split(r"[\s,]+", os.environ.get(PLAIN_HTTP_VARIABLE, "").lower())


def is_loopback(registry: str) -> bool:
    host = re.sub(":[0-9]+$", "", registry).strip("[]")
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def open_session(registry: str, secret: Path | None) -> httpx2.Client:
    """The client drops the Authorization header when a redirect leads to another host."""
    strip_settings()
    try:
        return httpx2.Client(
            verify=_trusted(secret),
            follow_redirects=True,
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            headers={"user-agent": "dflash-operator", "accept-encoding": "identity"},
            mounts={f"all://{registry}": None} if is_loopback(registry) else None,  # no proxy
        )
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        fix = "check that HTTPS_PROXY and HTTP_PROXY are http:// addresses"
        raise InputError("BadNetworkSettings", f"cannot set up HTTP ({type(error).__name__}): {fix}") from None


def _trusted(secret: Path | None) -> ssl.SSLContext | bool:
    if not (secret and (secret / CA_KEY).is_file()):
        return True
    # The system's authorities stay, since layers often come from a cloud's storage.
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(secret / CA_KEY)
    except OSError:
        raise unusable_secret(secret, f"has a {CA_KEY} that is not a certificate: store it in PEM form") from None
    return context
