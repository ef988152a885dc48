"""The real hf_xet client against a stand-in for Xet's storage."""

import json
import os
import random
import socket
import subprocess
import sys

import pytest

from dflash_operator.api.uri import HubRepo
from dflash_operator.models import xet
from dflash_operator.models.fetching import Retention, Wanted, fetch
from dflash_operator.models.hub import HubSource
from dflash_operator.models.limits import MIB
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.reading import read_repo
from dflash_operator.models.store import Store
from testbed.standins.hub import SIGNATURE
from testbed.standins.proxy import Proxy
from testbed.standins.xet import XetStorage

REPO = HubRepo("lab/model")
WEIGHTS = "model.safetensors"
CONTENT = random.Random(0).randbytes(5 * MIB + 123)
TOKEN = "hf_not_to_be_seen"


@pytest.fixture
def storage(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(xet.constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr(xet, "SMALLEST_BYTES", MIB)
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / WEIGHTS).write_bytes(CONTENT)
    hub.publish(REPO.repo_id, tmp_path / "model")
    with XetStorage(xorb_bytes=2 * MIB) as hub.xet:
        yield hub.xet


@pytest.fixture
def fetched(tmp_path):
    def fetched():
        progress = TransferProgress()
        (model,) = fetch(Store(tmp_path / "store"), [Wanted(REPO)], Retention("me"), progress)
        assert model.verified
        assert progress.fetched_bytes == progress.total_bytes == len(CONTENT)
        return (model.folder / WEIGHTS).read_bytes()

    return fetched


@pytest.fixture
def unused_port():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        yield unanswered.getsockname()[1]


def test_a_private_repo_comes_over_xet_which_never_sees_the_hub_token(hub, storage, fetched, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.require_token(REPO.repo_id, TOKEN)
    assert fetched() == CONTENT
    assert (hub.bytes_sent, storage.bytes_sent) == (0, len(CONTENT))
    assert storage.tokens_seen == {storage.token, None}


def test_a_download_resumes_at_any_byte(hub, storage):
    assert b"".join(HubSource(REPO).stream(WEIGHTS, 3 * MIB + 7)) == CONTENT[3 * MIB + 7 :]
    assert (hub.bytes_sent, storage.bytes_sent) == (0, 2 * MIB + 123)


def test_preflight_does_not_use_xet(storage):
    assert WEIGHTS in read_repo(HubSource(REPO), with_tokenizer=False).shards
    assert not storage.tokens_seen


def test_http_goes_on_from_where_xet_failed(hub, storage, caplog):
    storage.refuse_from = 4 * MIB
    assert b"".join(HubSource(REPO).stream(WEIGHTS)) == CONTENT
    assert MIB < hub.bytes_sent <= len(CONTENT)
    assert "comes over HTTP" in caplog.text
    assert SIGNATURE not in caplog.text


def test_a_blocked_xet_is_tried_once(hub, storage, unused_port):
    storage.url, source = f"http://127.0.0.1:{unused_port}", HubSource(REPO)
    assert [b"".join(source.stream(WEIGHTS, start)) for start in (0, 1)] == [CONTENT, CONTENT[1:]]
    assert sum("xet-read-token" in path for path in hub.requests) == 1


def test_a_bad_copy_in_xet_is_replaced_over_http(hub, storage, fetched):
    storage.tamper = lambda chunk: chunk[::-1]
    assert fetched() == CONTENT
    assert hub.bytes_sent == len(CONTENT)


@pytest.mark.parametrize("why", ["a mirror does not offer it", "it is turned off"])
def test_http_alone(hub, storage, fetched, monkeypatch, caplog, why):
    if why == "it is turned off":
        monkeypatch.setattr(xet.constants, "HF_HUB_DISABLE_XET", True)
    else:
        hub.xet = None
    assert fetched() == CONTENT
    assert (storage.tokens_seen, "Xet" in caplog.text) == (set(), False)


@pytest.mark.parametrize("is_trusted", [True, False])
def test_xet_uses_the_proxy_and_the_ca_bundle_and_writes_no_log(hub, storage, tmp_path, unused_port, is_trusted):
    """In a process of its own, since hf_xet reads its environment once."""
    program = f"import dflash_operator.cli.main as cli, dflash_operator.models.xet as xet; xet.SMALLEST_BYTES = {MIB}"
    program += "; raise SystemExit(cli.main())"
    with Proxy(storage, unused_port) as proxy:
        storage.url = proxy.hub_endpoint
        (tmp_path / "ca.crt").write_text(proxy.ca_bundle)
        environment = {"HTTPS_PROXY": proxy.url, "HF_HUB_DISABLE_XET": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
        environment |= {"SSL_CERT_FILE": str(tmp_path / "ca.crt")} if is_trusted else {}
        done = subprocess.run(
            [sys.executable, "-c", program, "fetch", f"--store={tmp_path}/store", "--target=lab/model", "-o=json"],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=True,
        )
    assert json.loads(done.stdout)
    assert not list(tmp_path.rglob("*.log"))
    assert proxy.asked_for == {proxy.hub_endpoint.removeprefix("https://")}
    assert (storage.bytes_sent, hub.bytes_sent) == ((len(CONTENT), 0) if is_trusted else (0, len(CONTENT)))
    assert proxy.password not in done.stderr
