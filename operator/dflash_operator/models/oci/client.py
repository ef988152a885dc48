"""Reads one repository of a registry, and has a message of its own for each way in which that fails.

The oras package will not do: it has no timeouts, keeps a token that has expired, and mixes the user's Docker logins
into a Secret's.
"""

import base64
import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from urllib.parse import urlsplit
from urllib.request import parse_http_list, parse_keqv_list

import requests
from pydantic import BaseModel, Field, ValidationError
from urllib3.exceptions import HTTPError

from dflash_operator.api.names import PLAIN_HTTP_VARIABLE
from dflash_operator.api.uri import RegistryArtifact
from dflash_operator.models.credentials import Credentials
from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.models.limits import MIB
from dflash_operator.models.oci.connection import api_host, may_be_plain, open_session
from dflash_operator.models.oci.logins import CA_KEY, RegistryLogin, find_logins
from dflash_operator.models.ranges import first_byte, within
from dflash_operator.models.retry_after import seconds_to_wait
from dflash_operator.models.retrying import CONNECT_SECONDS, SILENCE_SECONDS, OutageError, retried
from dflash_operator.models.source import CHUNK_BYTES
from dflash_operator.models.tls import is_untrusted, lacks_tls

_MOST_DOCUMENT_BYTES = 4 * MIB  # Registries refuse a larger manifest.
_REFUSED = (401, 403)


class MissingError(InputError):
    """The registry answered 404."""


class _Token(BaseModel):
    token: str = Field("", pattern="^[!-~]*$")
    access_token: str = Field("", pattern="^[!-~]*$")


class Repository:
    def __init__(self, artifact: RegistryArtifact, credentials: Credentials) -> None:
        self._artifact, self._credentials = artifact, credentials
        self.host = api_host(artifact.registry)
        session = open_session(self.host, credentials.secret)
        self._get = partial(session.get, stream=True, timeout=(CONNECT_SECONDS, SILENCE_SECONDS))
        self._post = partial(session.post, stream=True, timeout=(CONNECT_SECONDS, SILENCE_SECONDS))
        self._scheme: str | None = None
        self._authorization: dict[str, str] = {}
        if credentials.secret:
            _ = self._logins  # A Secret that is missing is reported even if the repository is public.

    def manifest(self, reference: str, media_types: tuple[str, ...]) -> bytes:
        def once() -> bytes:
            with self._open(f"manifests/{reference}", {"accept": ", ".join(media_types)}) as response:
                return self._body(response)

        return retried(once)

    def read_blob(self, digest: str, start: int, end: int) -> Iterator[bytes]:
        """Make one request for a range of a blob."""
        with self._open(f"blobs/sha256:{digest}", {"range": f"bytes={start}-{end - 1}"}) as response:
            if (position := first_byte(response.headers.get("content-range"))) > start:
                raise self.outage("sent the wrong part of a layer")
            yield from within(response.raw.stream(CHUNK_BYTES, decode_content=False), position, start, end)

    def outage(self, what: str, wait: float = 0, host: str | None = None) -> OutageError:
        where = self.host if host in (None, self.host) else f"{host}, to which {self.host} leads,"
        fix = "Try again later, or check the address, the firewall and the proxy"
        return OutageError("RegistryUnavailable", f"could not read {self._artifact}: {where} {what}. {fix}", wait)

    @cached_property
    def _logins(self) -> list[RegistryLogin]:
        return find_logins(self._artifact, self._credentials)

    @contextlib.contextmanager
    def _open(self, path: str, headers: dict[str, str]) -> Iterator[requests.Response]:
        """Errors never quote the library's text, which may hold a signed URL."""
        try:
            response = self._send(path, headers | self._authorization)
            # The first request has no token, and a later one may have one that has expired.
            if response.status_code == 401 and self._is_own(response):
                response = self._log_in_and_send(response, path, headers)
            with contextlib.closing(response):
                if response.status_code >= 300:
                    raise self._refusal(response)
                yield response
        except (requests.RequestException, HTTPError, ValueError) as error:
            raise self._network_fault(error) from None

    def _send(self, path: str, headers: dict[str, str]) -> requests.Response:
        def send(scheme: str) -> requests.Response:
            url = f"{scheme}://{self.host}/v2/{self._artifact.repository}/{path}"
            response = self._get(url, headers=headers)
            self._scheme = scheme
            return response

        try:
            return send(self._scheme or "https")
        except requests.ConnectionError as error:
            if self._scheme or is_untrusted(error) or not may_be_plain(self.host):
                raise
        return send("http")

    def _is_own(self, response: requests.Response) -> bool:
        """Whether the registry itself answered. A host that it redirects to is never given the login."""
        return _host_of(response.url) == _host_of((response.history or [response])[0].url)

    def _log_in_and_send(self, response: requests.Response, path: str, headers: dict[str, str]) -> requests.Response:
        kind, _, parameters = response.headers.get("www-authenticate", "").partition(" ")
        logins: Sequence[RegistryLogin | None] = self._logins
        for login in logins or [None]:
            response.close()
            authorization = self._bearer(parameters, login) if kind.lower() == "bearer" else _basic(login)
            if authorization:
                response = self._send(path, headers | authorization)
                if response.status_code not in _REFUSED:
                    self._authorization = authorization
                    break
        return response

    def _bearer(self, challenge: str, login: RegistryLogin | None) -> dict[str, str]:
        """Ask the service that the registry names for a token. Return no header if it refuses."""
        named = parse_keqv_list([each for each in parse_http_list(challenge) if re.match(r"\w+=.", each)])
        realm = named.get("realm", "")
        if not realm.startswith(("https://", f"{self._scheme}://")):
            raise FaultError("RegistryError", f"{self.host} names a token service that is not HTTPS: correct its realm")
        query = {"service": named.get("service", ""), "scope": f"repository:{self._artifact.repository}:pull"}
        if login and login.refresh_token:
            grant = {
                "grant_type": "refresh_token",
                "refresh_token": login.refresh_token,
                "client_id": "dflash-operator",
            }
            # A redirect would carry the body along.
            response = self._post(realm, data=query | grant, allow_redirects=False)
        else:
            response = self._get(realm, params=query, headers=_basic(login))
        with response:
            if outage := self._trouble(response):
                raise outage
            with contextlib.suppress(ValidationError):
                reply = _Token.model_validate_json(self._body(response) if response.ok else "{}")
                if token := reply.token or reply.access_token:
                    return {"authorization": f"Bearer {token}"}
        return {}

    def _body(self, response: requests.Response) -> bytes:
        body = b""
        for chunk in response.iter_content(CHUNK_BYTES):
            if len(body := body + chunk) > _MOST_DOCUMENT_BYTES:
                raise FaultError("RegistryError", f"{self.host} sent over 4 MiB in place of a manifest or a token")
        return body

    def _trouble(self, response: requests.Response) -> OutageError | None:
        status, wait = response.status_code, seconds_to_wait(response.headers)
        if status == 429:
            fix = "try again later" + ("" if self._logins else ", or give a login, which has a higher limit")
            return OutageError("RateLimited", f"{self.host} is limiting requests (429): {fix}", wait)
        # A link to a layer is signed anew on each try.
        if status >= 500 or status == 408 or not (response.ok or self._is_own(response)):
            return self.outage(f"answered {status}", wait, _host_of(response.url))
        return None

    def _refusal(self, response: requests.Response) -> FaultError:
        status, name = response.status_code, self._artifact
        if outage := self._trouble(response):
            return outage
        if status in _REFUSED:
            return self._refusal_of_logins(status)
        if status == 404:
            return MissingError(
                "ModelNotFound", f"{self.host} has no {name} (404): check the name and the tag, or push it"
            )
        return FaultError("RegistryError", f"{self.host} answered {status} for {name}: check the address and the proxy")

    def _refusal_of_logins(self, status: int) -> FaultError:
        """Many registries give the same answer for a repository that is private and for one that does not exist."""
        name, registry, secret = self._artifact, self._artifact.registry, self._credentials.secret
        if not self._logins:
            fix = "give a login in a Secret (secretRef) or the site's pull secrets, or by hand, run docker login"
            if secret:
                fix = f"add a login for {registry} to Secret {secret.name}, which has none"
            return FaultError(
                "CredentialsNeeded", f"{name} is private or mistyped ({status}): check the name, or {fix}"
            )
        login = f"the login from {' and '.join(dict.fromkeys(login.origin for login in self._logins))}"
        if status == 401:
            fix = "correct or renew it, and check that the repository exists and that the account may pull it"
            return FaultError("CredentialsRefused", f"{self.host} refused {login} for {name} (401): {fix}")
        return FaultError(
            "AccessDenied", f"{login} may not read {name} (403): check the name, and let the account pull"
        )

    def _network_fault(self, error: Exception) -> FaultError:
        request = error.request if isinstance(error, requests.RequestException) else None
        host = _host_of(str(request.url)) if request and request.url else self.host
        if is_untrusted(error):
            fix = f"give its CA bundle, as {CA_KEY} in the model's Secret or in the file that SSL_CERT_FILE names"
            return FaultError("RegistryUntrusted", f"the certificate of {host} is not trusted: {fix}")
        if lacks_tls(error):
            fix = f"serve it with TLS, or list it in site.plainHttpRegistries, or by hand in {PLAIN_HTTP_VARIABLE}"
            return FaultError("RegistryUntrusted", f"{host} does not speak HTTPS: {fix}")
        return self.outage(f"could not be reached ({type(error).__name__})", host=host)


def _host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def _basic(login: RegistryLogin | None) -> dict[str, str]:
    if login is None:
        return {}
    return {"authorization": f"Basic {base64.b64encode(f'{login.user}:{login.password}'.encode()).decode()}"}
