"""Calls to one bucket, and a message of its own for each way in which they fail."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from botocore import exceptions
from botocore.parsers import ResponseParserError
from urllib3.exceptions import HTTPError

from dflash_operator.api.uri import BucketFolder
from dflash_operator.models.faults import FaultError, InputError, source_changed
from dflash_operator.models.ranges import first_byte, within
from dflash_operator.models.retrying import OutageError, retried
from dflash_operator.models.s3.settings import connect
from dflash_operator.models.source import CHUNK_BYTES
from dflash_operator.models.tls import lacks_tls

Reply = dict[str, Any]

_BAD_KEYS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidTokenId")
_WRONG_REGION = ("AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegionName")


class Bucket:
    def __init__(self, folder: BucketFolder, secret: Path | None) -> None:
        self._folder = folder
        self._client, self._is_signed = connect(secret)
        self._client.meta.events.register_first("needs-retry.s3", self._refuse_redirect)
        self.host: str = urlsplit(self._client.meta.endpoint_url).netloc
        self._keys = f"the keys of Secret {secret.name}" if secret else "the AWS credentials of the pod or the shell"

    def call(self, operation: str, **arguments: object) -> Reply:
        def once() -> Reply:
            with self._naming_faults(arguments.get("Key")):
                reply: Reply = getattr(self._client, operation)(Bucket=self._folder.bucket, **arguments)
                return reply

        return retried(once)

    def read(self, key: str, etag: str, start: int, end: int) -> Iterator[bytes]:
        """Make one request for a range of exactly this version of an object."""
        condition = {"IfMatch": etag} if etag else {}
        with self._naming_faults(key):
            reply = self._client.get_object(
                Bucket=self._folder.bucket, Key=key, Range=f"bytes={start}-{end - 1}", **condition
            )
            with contextlib.closing(reply["Body"]) as body:
                self.require_version(key, etag, reply)
                if (position := first_byte(reply.get("ContentRange"))) > start:
                    raise self.outage(f"sent the wrong part of {key}")
                yield from within(body.iter_chunks(CHUNK_BYTES), position, start, end)

    def require_version(self, key: str, etag: str, reply: Reply) -> None:
        """Compare the ETags here too, since not every store honours If-Match."""
        if etag and bare(reply.get("ETag", etag)) != bare(etag):
            raise source_changed(str(self._folder), f"{key} was replaced while it was being read")

    def outage(self, what: str) -> OutageError:
        message = f"could not read {self._folder}: {self.host} {what}. Try again later, or check the endpoint and proxy"
        return OutageError("BucketUnavailable", message)

    @contextlib.contextmanager
    def _naming_faults(self, key: object) -> Iterator[None]:
        """Errors never quote the library's text, which may hold a header's value."""
        try:
            yield
        except exceptions.ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            code = str(error.response.get("Error", {}).get("Code") or status)[:60]
            raise self._refusal_of_keys(status, code) or self._refusal(status, code, key) from None
        except exceptions.SSLError as error:
            raise self._tls_fault(error) from None
        except (exceptions.ParamValidationError, exceptions.EndpointProviderError):
            raise InputError("BadAddress", f"{self._folder.bucket} is not a bucket's name") from None
        except ResponseParserError:
            raise self.not_s3() from None
        except (exceptions.BotoCoreError, HTTPError) as error:
            raise self.outage(f"could not be reached ({type(error).__name__})") from None

    def _refusal_of_keys(self, status: int, code: str) -> FaultError | None:
        if code == "RequestTimeTooSkewed":
            return FaultError("ClockSkewed", f"{self.host} refuses requests from this machine's clock: set the time")
        if code == "InvalidObjectState":
            return FaultError("ObjectArchived", f"{self._folder} is in an archive storage class: restore its objects")
        if status in (401, 403) and not self._is_signed:
            return FaultError(
                "CredentialsNeeded",
                f"{self._folder} is not public, and no AWS keys were given ({status}): give them in a Secret"
                " (secretRef), give the service account a role, or by hand, set AWS_PROFILE or the AWS_* variables",
            )
        if code in _BAD_KEYS or status == 401:
            fix = "correct or renew them. If they are for another store, give its address as AWS_ENDPOINT_URL"
            return FaultError("CredentialsRefused", f"{self.host} refused {self._keys} ({code}): {fix}")
        if status == 403:
            fix = "allow s3:ListBucket and s3:GetObject, and kms:Decrypt if the objects are encrypted with KMS"
            return FaultError("AccessDenied", f"{self._keys} may not read {self._folder} ({code}): {fix}")
        return None

    def _refusal(self, status: int, code: str, key: object) -> FaultError:
        if (status >= 500 and status != 501) or status in (408, 429):
            return self.outage(f"answered {status} ({code})")
        if code == "NoSuchBucket":
            message = f"{self.host} has no bucket {self._folder.bucket}: check the spelling and AWS_ENDPOINT_URL"
            return InputError("BucketNotFound", message)
        if key and status in (404, 412, 416):
            what = "deleted" if status == 404 else "replaced"
            return source_changed(str(self._folder), f"{key} was {what} while it was being read")
        if code in _WRONG_REGION:
            return InputError("BadEndpoint", f"{self._folder} is in another region ({code}): set AWS_REGION to it")
        return self.not_s3(f"answered {status} ({code})")

    def not_s3(self, what: str = "does not answer as S3 does") -> InputError:
        fix = "set AWS_ENDPOINT_URL to the store's S3 API, not its console, and leave the bucket out of it"
        return InputError("BadEndpoint", f"{self.host} {what} for {self._folder}: {fix}")

    def _tls_fault(self, error: Exception) -> FaultError:
        if lacks_tls(error):
            return InputError("BadEndpoint", f"{self.host} does not speak HTTPS: write its endpoint with http://")
        if "EOF" in str(error):
            return self.outage("hung up")
        fix = "give its CA bundle, as ca.crt in the Secret or in the file that AWS_CA_BUNDLE names"
        return FaultError("BucketUntrusted", f"the certificate of {self.host} is not trusted: {fix}")

    def _refuse_redirect(self, response: tuple[Any, Reply] | None, **_: object) -> None:
        """botocore takes any redirect for a change of region, and if it names none, asks for one without end."""
        if response and response[0].status_code in (301, 302, 307) and "x-amz-bucket-region" not in response[0].headers:
            raise self.not_s3("redirects elsewhere")


def bare(etag: str) -> str:
    return etag.removeprefix("W/").strip('"')
