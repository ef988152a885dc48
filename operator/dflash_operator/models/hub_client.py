"""Calls to a hub, with timeouts, bounded retries, and a message of its own for each way in which they fail.

They go through huggingface_hub's session, headers and errors. Its higher-level calls will not do: they have no
timeout, crash on a mirror's sparse listing, and throw away a download that was interrupted.
"""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import httpx2
from huggingface_hub import constants, errors
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

from dflash_operator.api.uri import HubRepo
from dflash_operator.models.faults import FaultError, InputError

RETRY_WAITS = (0.5, 1.0, 2.0)
MAX_RETRY_AFTER = 30
PAST_THE_END = 416

_GIVE_A_TOKEN = "give a token that can read it (hfTokenSecretRef, whose Secret must exist, or HF_TOKEN by hand)"

T = TypeVar("T")


class TransientError(FaultError):
    """A fault that may clear if the call is retried."""

    wait = 0.0


class NotFoundError(InputError):
    """A 404 that does not say what is missing."""


class OddStatusError(FaultError):
    """A status that the Hub itself does not give, as from a mirror that lacks a part of its interface."""


class HubClient:
    def __init__(self, repo: HubRepo) -> None:
        self.repo = repo
        self.endpoint = (os.environ.get("HF_ENDPOINT", "").strip() or constants.ENDPOINT).rstrip("/")
        self.host = _host_of(self.endpoint)
        self._session = _session()
        self._headers = build_hf_headers(library_name="dflash-operator") | {"accept-encoding": "identity"}
        self._has_token = "authorization" in self._headers
        # The HTTP library would quote a header that it cannot send.
        if self._has_token and not re.fullmatch(r"Bearer [!-~]+", self._headers["authorization"]):
            raise InputError("TokenMalformed", "the hub token holds a space or an odd character: store the token alone")

    def call(self, method: str, url: str, use: Callable[[httpx2.Response], T]) -> T:
        failures = 0
        while True:
            try:
                with self.open(method, url) as response:
                    return use(response)
            except TransientError as error:
                wait_or_raise(error, failures)
                failures += 1

    @contextlib.contextmanager
    def open(self, method: str, url: str, headers: dict[str, str] | None = None) -> Iterator[httpx2.Response]:
        """Make one request, with no retry. Errors never quote the library's text, which may hold a signed URL."""
        try:
            with self._session.stream(
                method, url, headers=self._headers | (headers or {}), timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
            ) as response:
                if not response.is_success and response.status_code != PAST_THE_END:
                    raise self._refusal(response)
                yield response
        except errors.OfflineModeIsEnabled:
            raise FaultError("HubOffline", f"HF_HUB_OFFLINE forbids asking for {self.repo}: unset it") from None
        except httpx2.TimeoutException:
            raise self.outage("did not answer in time (HF_HUB_DOWNLOAD_TIMEOUT)") from None
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                message = f"the certificate of {self.host} is not trusted: give its CA bundle (SSL_CERT_FILE)"
                raise FaultError("HubUntrusted", message) from None
            raise self.outage(f"could not be reached ({type(error).__name__})") from None

    def outage(self, what: str) -> TransientError:
        return TransientError(
            "HubUnavailable",
            f"could not find out about {self.repo}: {self.host} {what}. Try again later, or check the hub's"
            " endpoint and the proxy",
        )

    def _refusal(self, response: httpx2.Response) -> FaultError:
        status, name = response.status_code, self.repo.repo_id
        if status == httpx2.codes.TOO_MANY_REQUESTS:
            return self._rate_limit(response)
        if status >= httpx2.codes.INTERNAL_SERVER_ERROR or status == httpx2.codes.REQUEST_TIMEOUT:
            return self.outage(f"answered {status}")
        match _named_error(response):
            case errors.GatedRepoError():
                return FaultError("RepoGated", f"{name} is gated: accept its terms on its page, and {_GIVE_A_TOKEN}")
            case errors.DisabledRepoError():
                return FaultError("RepoDisabled", f"{self.host} has disabled {name}: use another repo")
            case errors.RevisionNotFoundError():
                return self.no_such_revision()
        return self._refusal_by_status(status)

    def _refusal_by_status(self, status: int) -> FaultError:
        name = self.repo.repo_id
        match status:
            case 401 if self._has_token:
                return FaultError("TokenRefused", f"{self.host} refused the token for {name} (401): {_GIVE_A_TOKEN}")
            case 401:
                # Without a token, the Hub gives the same answer for a private repo and a missing one.
                return FaultError(
                    "TokenNeeded",
                    f"{name} is private or mistyped, and no token was given (401): check the name, or {_GIVE_A_TOKEN}",
                )
            case 403:
                return FaultError("AccessDenied", f"{self.host} denies access to {name} (403): {_GIVE_A_TOKEN}")
            case 404:
                return NotFoundError(
                    "RepoNotFound",
                    f"{self.host} has no repo {name} (404): check the spelling. If it is private, {_GIVE_A_TOKEN}",
                )
        return OddStatusError(
            "HubError", f"{self.host} answered {status} for {name}: check the hub's endpoint and proxy"
        )

    def no_such_revision(self) -> InputError:
        return InputError(
            "RevisionNotFound",
            f"{self.repo.repo_id} has no revision {self.repo.revision}: write one of its branches, tags or commits",
        )

    def _rate_limit(self, response: httpx2.Response) -> TransientError:
        hint = response.headers.get("retry-after") or response.headers.get("ratelimit", "")
        found = re.search(r"(?:^|;t=)([0-9]{1,6})(?:$|;)", hint)
        when = f"in {found[1]} s" if found else "later"
        token = "" if self._has_token else ", or give a token, which has a higher limit"
        error = TransientError("RateLimited", f"{self.host} is limiting requests (429): try again {when}{token}")
        error.wait = float(found[1]) if found else 0.0
        return error


def wait_or_raise(error: TransientError, earlier_failures: int) -> None:
    if earlier_failures >= len(RETRY_WAITS) or error.wait > MAX_RETRY_AFTER:
        raise error
    time.sleep(max(error.wait, RETRY_WAITS[earlier_failures]))


def _session() -> httpx2.Client:
    # A Secret that was made from a file ends in a newline.
    os.environ.update({name: url.strip() for name, url in os.environ.items() if name.lower().endswith("_proxy")})
    try:
        return get_session()
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        raise InputError(
            "BadNetworkSettings",
            f"cannot set up HTTP ({type(error).__name__}): check that SSL_CERT_FILE names a CA bundle, and that"
            " HTTPS_PROXY and HTTP_PROXY are http:// addresses",
        ) from None


def _named_error(response: httpx2.Response) -> Exception | None:
    # The headers name the error; the body could be of any length.
    bare = httpx2.Response(response.status_code, headers=response.headers, request=response.request)
    try:
        hf_raise_for_status(bare)
    except errors.HfHubHTTPError as error:
        return error
    return None


def _host_of(endpoint: str) -> str:
    """Return the host alone, for messages, because the endpoint may contain a password."""
    with contextlib.suppress(httpx2.InvalidURL):
        url = httpx2.URL(endpoint)
        if url.scheme in ("http", "https") and url.host:
            return url.netloc.decode()
    raise InputError("BadEndpoint", "HF_ENDPOINT is not an address: write it as https://host")
