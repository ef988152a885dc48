"""The HTTP connection to a registry: its address, whom it trusts, and when it may do without TLS.

It uses requests, because httpx2 reads 64 KiB at a time, and then a fetch is slower than oras.
"""

import contextlib
import ipaddress
import os
import re
import ssl
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from dflash_operator.api.names import PLAIN_HTTP_VARIABLE
from dflash_operator.api.uri import DOCKER_HUB
from dflash_operator.models.credentials import strip_settings, unusable_secret
from dflash_operator.models.oci.logins import CA_KEY


def api_host(registry: str) -> str:
    return f"registry-1.{DOCKER_HUB}" if registry == DOCKER_HUB else registry


def may_be_plain(registry: str) -> bool:
    return is_loopback(registry) or registry in re.split(r"[\s,]+", os.environ.get(PLAIN_HTTP_VARIABLE, "").lower())


def is_loopback(registry: str) -> bool:
    host = re.sub(":[0-9]+$", "", registry).strip("[]")
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def open_session(registry: str, secret: Path | None) -> requests.Session:
    """The session drops the Authorization header when a redirect leads to another host."""
    strip_settings()
    session = requests.Session()
    session.trust_env = not is_loopback(registry)  # no proxy
    session.auth = lambda request: request  # or a login in ~/.netrc would replace the token
    session.headers.update({"user-agent": "dflash-operator", "accept-encoding": "identity"})
    session.mount("https://", _Trusting(_authorities(secret)))
    return session


class _Trusting(HTTPAdapter):
    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__()
        self._context = context

    def build_connection_pool_key_attributes(self, *arguments: Any, **keywords: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **keywords)
        return host, {**pool, "ssl_context": self._context}


def _authorities(secret: Path | None) -> ssl.SSLContext:
    """Add a Secret's CA to the system's, which stay because layers often come from a cloud's storage."""
    context = ssl.create_default_context()
    if secret and (secret / CA_KEY).is_file():
        try:
            context.load_verify_locations(secret / CA_KEY)
        except OSError:
            raise unusable_secret(secret, f"has a {CA_KEY} that is not a certificate: store it in PEM form") from None
    return context
