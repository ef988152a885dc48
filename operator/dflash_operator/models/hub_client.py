"""Calls to a hub, with timeouts, bounded retries, and a message of its own for each way in which they fail.

They go through huggingface_hub's session, headers and errors. Its higher-level calls will not do: they have no
timeout, crash on a mirror's sparse listing, and throw away a download that was interrupted.
"""

import contextlib
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import httpx2
from huggingface_hub import constants, errors
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

from dflash_operator.api.uri import HubRepo
from dflash_operator.models.credentials import strip_settings
from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.models.retry_after import seconds_to_wait
from dflash_operator.models.tls import is_untrusted

RETRY_WAITS = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 30.0)
MAX_RETRY_AFTER = 330
"""No try starts later than this many seconds after the last progress. The Hub's rate limits last up to 300 s, and a
poll's pod has 600 s, in which the last try must also time out."""
SILENCE_SECONDS = 120
PAST_THE_END = 416

# A hub that has never answered is more likely down or mistyped than slow, and the user should hear of it soon.
_RETRIES_AT_FIRST = 3
_CONNECT_SECONDS = 15
_NOTICEABLE_SECONDS = 4
_ALLOW_IT = "Allow that host in the firewall and the proxy: the Hub serves large files from hosts under hf.co"
_GIVE_A_TOKEN = "give a token that can read it (hfTokenSecretRef, whose Secret must exist, or HF_TOKEN by hand)"

T = TypeVar("T")

log = logging.getLogger(__name__)


class TransientError(FaultError):
    """A fault that may clear if the call is retried."""

    wait = 0.0
    retries = _RETRIES_AT_FIRST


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
        self.headers = build_hf_headers(library_name="dflash-operator") | {"accept-encoding": "identity"}
        self._has_token = "authorization" in self.headers
        self._has_answered = False
        # The HTTP library would quote a header that it cannot send.
        if self._has_token and not re.fullmatch(r"Bearer [!-~]+", self.headers["authorization"]):
            raise InputError("TokenMalformed", "the hub token holds a space or an odd character: store the token alone")

    def call(self, method: str, url: str, use: Callable[[httpx2.Response], T]) -> T:
        failures, began = 0, time.monotonic()
        while True:
            try:
                with self.open(method, url) as response:
                    return use(response)
            except TransientError as error:
                wait_or_raise(error, failures, time.monotonic() - began)
                failures += 1

    @contextlib.contextmanager
    def open(
        self, method: str, url: str, headers: dict[str, str] | None = None, *, follow_redirects: bool = True
    ) -> Iterator[httpx2.Response]:
        """Make one request, with no retry. Errors never quote the library's text, which may hold a signed URL."""
        try:
            with self._session.stream(
                method,
                url,
                headers=self.headers | (headers or {}),
                timeout=_timeout(),
                follow_redirects=follow_redirects,
            ) as response:
                if not (response.is_success or response.has_redirect_location or response.status_code == PAST_THE_END):
                    raise self._refusal(response)
                self._has_answered = True
                yield response
        except errors.OfflineModeIsEnabled:
            raise FaultError("HubOffline", f"HF_HUB_OFFLINE forbids asking for {self.repo}: unset it") from None
        except httpx2.InvalidURL:
            raise self.outage("could not be reached (InvalidURL)") from None
        except httpx2.RequestError as error:
            raise self._network_fault(error) from None

    def outage(self, what: str) -> TransientError:
        return self._transient(
            "HubUnavailable",
            f"could not find out about {self.repo}: {self.host} {what}. Try again later, or check the hub's"
            " endpoint and the proxy",
        )

    def _network_fault(self, error: httpx2.RequestError) -> FaultError:
        host, kind = error.request.url.netloc.decode(), type(error).__name__
        if is_untrusted(error):
            message = f"the certificate of {host} is not trusted: give its CA bundle (SSL_CERT_FILE)"
            return FaultError("HubUntrusted", message)
        if host != self.host:
            message = f"{self.host} serves {self.repo.repo_id} from {host}, which could not be reached ({kind})"
            is_blocked = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            return (TransientError if is_blocked else self._transient)("HubUnavailable", f"{message}. {_ALLOW_IT}")
        if isinstance(error, httpx2.TimeoutException):
            return self.outage("did not answer in time (HF_HUB_DOWNLOAD_TIMEOUT)")
        return self.outage(f"could not be reached ({kind})")

    def _refusal(self, response: httpx2.Response) -> FaultError:
        status, name = response.status_code, self.repo.repo_id
        if status >= httpx2.codes.INTERNAL_SERVER_ERROR or status in (408, 429):
            wait = seconds_to_wait(response.headers)
            asked = f", and asks for a wait of {wait:.0f} s" if wait else ""
            error = self._rate_limit(wait) if status == 429 else self.outage(f"answered {status}{asked}")
            error.wait = wait
            return error
        match _named_error(response):
            case errors.GatedRepoError():
                return FaultError("RepoGated", f"{name} is gated: accept its terms on its page, and {_GIVE_A_TOKEN}")
            case errors.DisabledRepoError():
                return FaultError("RepoDisabled", f"{self.host} has disabled {name}: use another repo")
            case errors.RevisionNotFoundError():
                return self.no_such_revision()
        return self._refusal_by_status(response)

    def _refusal_by_status(self, response: httpx2.Response) -> FaultError:
        status, name, host = response.status_code, self.repo.repo_id, response.url.netloc.decode()
        match status:
            case 401 if self._has_token:
                return FaultError("TokenRefused", f"{self.host} refused the token for {name} (401): {_GIVE_A_TOKEN}")
            case 401:
                # Without a token, the Hub gives the same answer for a private repo and a missing one.
                return FaultError(
                    "TokenNeeded",
                    f"{name} is private or mistyped, and no token was given (401): check the name, or {_GIVE_A_TOKEN}",
                )
            case 402:
                return self._unpaid(response)
            case 403 if host != self.host:
                # Each try gets a newly signed link.
                return TransientError(
                    "CdnDenied",
                    f"{self.host} grants access to {name}, but {host}, which serves its files, refused (403), so the"
                    f" token is not at fault. {_ALLOW_IT}. If it is allowed, a mirror or proxy may be passing on"
                    " expired links, or the Hub has an outage",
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

    def _rate_limit(self, wait: float) -> TransientError:
        when = f"in {wait:.0f} s" if wait else "later"
        token = "" if self._has_token else ", or give a token, which has a higher limit"
        return self._transient("RateLimited", f"{self.host} is limiting requests (429): try again {when}{token}")

    def _unpaid(self, response: httpx2.Response) -> FaultError:
        said = re.sub(r"[?]\S+", "", response.headers.get("x-error-message", ""))[:200]
        return FaultError(
            "PaymentRequired",
            f"{self.host} asks for payment before it serves {self.repo.repo_id} (402{said and ': '}{said}). Check the"
            " plan, the storage quota and the billing of the repo's owner and of the token's account",
        )

    def _transient(self, reason: str, message: str) -> TransientError:
        error = TransientError(reason, message)
        error.retries = len(RETRY_WAITS) if self._has_answered else _RETRIES_AT_FIRST
        return error


def retry_wait(error: TransientError, earlier_failures: int, seconds_spent: float = 0) -> float:
    """Return the seconds until the next try, or raise the error if the tries or the time are used up."""
    if earlier_failures >= error.retries:
        raise error
    wait = max(error.wait, RETRY_WAITS[earlier_failures])
    if seconds_spent + wait > MAX_RETRY_AFTER:
        raise error
    if wait >= _NOTICEABLE_SECONDS:
        log.warning("waiting %.0f s: %s", wait, error)
    return wait


def wait_or_raise(error: TransientError, earlier_failures: int, seconds_spent: float = 0) -> None:
    time.sleep(retry_wait(error, earlier_failures, seconds_spent))


def _timeout() -> httpx2.Timeout:
    """A mirror may be silent for long while it gets a file from the Hub. A host that is blocked never connects."""
    if os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT"):
        return httpx2.Timeout(constants.HF_HUB_DOWNLOAD_TIMEOUT)
    return httpx2.Timeout(SILENCE_SECONDS, connect=_CONNECT_SECONDS)


def _session() -> httpx2.Client:
    strip_settings()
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
