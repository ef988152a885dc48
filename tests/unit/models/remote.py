"""What the tests of buckets and registries share."""

import os

import pytest

from dflash_operator.models import retrying
from dflash_operator.models.addresses import parse_address
from dflash_operator.models.credentials import Credentials
from dflash_operator.models.faults import FaultError
from dflash_operator.models.fetching import Retention, Wanted, fetch
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.store import Store


def isolate(monkeypatch, home):
    """Hide the developer's credentials, and keep botocore from asking a cloud's metadata address for others."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "S3_", "DOCKER_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(retrying, "RETRY_WAITS", (0,) * len(retrying.RETRY_WAITS))


def mounted(folder, values):
    """Lay a Secret out as the kubelet does, each value with the newline that `echo` leaves."""
    (folder / "..2027").mkdir(parents=True)
    (folder / "..data").symlink_to("..2027")
    for key, value in values.items():
        (folder / "..2027" / key).write_text(f"{value}\n")
        (folder / key).symlink_to(f"..data/{key}")
    return Credentials(folder)


def fetch_into(store, uri, commit=None, credentials=None):
    progress = TransferProgress()
    (fetched,) = fetch(Store(store), [Wanted(parse_address(uri), commit, None, credentials)], Retention("me"), progress)
    assert progress.fetched_bytes == progress.total_bytes
    return fetched


def fault_of(call, *arguments, **keywords):
    with pytest.raises(FaultError) as caught:
        call(*arguments, **keywords)
    return caught.value.fault


def published(store):
    return list((store / "v1" / "repos").iterdir())
