import socket
import threading
from types import SimpleNamespace

import pytest
from huggingface_hub import close_session

from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.uri import HubRepo
from dflash_operator.manifests.jobs import _POLL_POD_SECONDS
from dflash_operator.models import hub as hub_module
from dflash_operator.models import hub_client
from dflash_operator.models.faults import FaultError
from dflash_operator.models.hub import HubSource
from dflash_operator.models.reading import read_repo
from testbed.standins.hub import SIGNATURE, Hub
from testbed.standins.repos import write_safetensors, write_target

REPO = HubRepo("lab/model")
TOKEN = "hf_not_to_be_seen"


def read(repo=REPO, commit=None):
    return read_repo(HubSource(repo, commit), with_tokenizer=True)


def fault_of(*arguments):
    with pytest.raises(FaultError) as caught:
        read(*arguments)
    assert TOKEN not in str(caught.value)
    assert SIGNATURE not in str(caught.value)
    return caught.value


@pytest.fixture(autouse=True)
def commit(hub, target):
    return hub.publish(REPO.repo_id, target)


@pytest.mark.parametrize(
    "quirks",
    [
        {"page_size": 1},
        {"sparse_listing": True},
        {"no_tree": True},
        {"ignore_range": True},
        {"no_error_codes": True},
        {"fail_next": 3},
    ],
    ids=str,
)
def test_a_mirror_gives_the_same_facts(hub, quirks):
    from_the_hub = read()
    vars(hub).update(quirks)
    assert read() == from_the_hub
    assert all(file.size and file.digest for file in from_the_hub.files.values())


def test_a_mirror_that_tells_no_sizes_at_all(hub):
    from_the_hub = read()
    hub.sparse_listing = hub.no_lengths = hub.no_hashes = True
    from_the_mirror = read()
    assert (from_the_mirror.tensors, from_the_mirror.damage) == (from_the_hub.tensors, {})
    assert from_the_mirror.size >= sum(tensor.size for tensor in from_the_hub.tensors.values())


@pytest.mark.parametrize(("ignore_range", "most_bytes"), [(False, 100_000), (True, 64 * 2**20)])
def test_weights_are_not_downloaded(hub, target, ignore_range, most_bytes):
    write_safetensors(target / "model.safetensors", {"huge": (2**30,)})
    hub.publish(REPO.repo_id, target, hash_big_files=False)
    hub.ignore_range = ignore_range
    assert read().tensors["huge"].size == 2**31
    assert hub.bytes_sent < most_bytes


def test_a_commit_stays_what_it_was_when_its_branch_moves(hub, commit, tmp_path):
    newer = hub.publish(REPO.repo_id, write_target(tmp_path / "newer", num_hidden_layers=9))
    hub.publish(REPO.repo_id, write_target(tmp_path / "pr", num_hidden_layers=10), "refs/pr/1")
    assert read().commit == newer
    assert read(REPO, commit).config["num_hidden_layers"] == 8
    assert read(HubRepo(REPO.repo_id, "refs/pr/1")).config["num_hidden_layers"] == 10


def test_a_token_may_end_in_a_newline_and_is_kept_from_the_cdn(hub, target, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN + "\n")
    hub.require_token(REPO.repo_id, TOKEN)
    with Hub() as hub.cdn:
        hub.cdn.publish(REPO.repo_id, target)
        hub.cdn.no_hashes = hub.sparse_listing = True
        repo = read()
    assert repo.tensors
    assert len(repo.files["model.safetensors"].digest) == 64
    assert (hub.tokens_seen, hub.cdn.tokens_seen) == ({TOKEN}, {None})


@pytest.mark.parametrize(
    ("gated", "token", "reason"),
    [
        (True, None, "RepoGated"),
        (True, TOKEN, "RepoGated"),
        (False, None, "TokenNeeded"),
        (False, TOKEN, "TokenRefused"),
        (False, f"{TOKEN} é", "TokenMalformed"),
    ],
)
def test_a_locked_repo(hub, monkeypatch, gated, token, reason):
    hub.require_token(REPO.repo_id, "another", gated)
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    assert fault_of().fault.reason == reason


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_mistyped_repo_is_told_from_a_mistyped_revision(hub, monkeypatch, is_mirror):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.no_error_codes = is_mirror
    mistyped, revision = fault_of(HubRepo("lab/modle")), fault_of(HubRepo(REPO.repo_id, "mian"))
    assert (mistyped.fault.reason, revision.fault.reason) == ("RepoNotFound", "RevisionNotFound")
    assert "lab/modle" in str(mistyped)
    assert "mian" in str(revision)


@pytest.mark.parametrize(
    ("status", "reason", "tries"),
    [
        (503, "HubUnavailable", 4),
        (429, "RateLimited", 4),
        (402, "PaymentRequired", 1),
        (403, "AccessDenied", 1),
        (418, "HubError", 1),
    ],
)
def test_a_failing_hub_is_no_verdict_and_retries_are_bounded(hub, status, reason, tries):
    hub.fail_with = status
    error = fault_of()
    assert (error.fault.reason, error.status, len(hub.requests)) == (reason, ExitStatus.COULD_NOT_FIND_OUT, tries)


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client sleeps, on a clock that only sleeping moves."""
    waits = []
    for module in (hub_client, hub_module):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits)))
    return waits


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "240"}, 240),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:40 GMT", "Date": "Wed, 21 Oct 2015 07:28:00 GMT"}, 40),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:40 GMT"}, 0),
        ({"RateLimit": '"api";r=0;t=300'}, 300),
        ({"RateLimit": '"api";r=499;t=300'}, 0),
        ({"Retry-After": "soon", "RateLimit": '"api";r=0;t=7'}, 7),
        ({"Retry-After": "-5"}, 0),
        ({"Retry-After": f"21 Oct {'9' * 30} 07:28:40 GMT"}, 0),
    ],
    ids=str,
)
def test_the_client_waits_as_long_as_it_is_asked_to(hub, waits, headers, seconds):
    hub.fail_next, hub.failure_headers = 1, headers
    assert read().tensors
    assert waits == [seconds]


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(("seconds", "waited"), [(3600, []), (240, [240])])
def test_waiting_ends_before_a_poll_s_deadline(hub, waits, caplog, status, seconds, waited):
    hub.fail_with, hub.failure_headers = status, {"Retry-After": seconds}
    assert f"{seconds} s" in str(fault_of())
    assert waits == waited
    assert ("waiting 240 s" in caplog.text) == bool(waited)
    assert hub_client.MAX_RETRY_AFTER + hub_client.SILENCE_SECONDS < _POLL_POD_SECONDS


def test_a_mirror_that_has_answered_gets_more_tries(hub, target):
    source = HubSource(REPO)
    hub.fail_next = 8
    assert b"".join(source.stream("config.json")) == (target / "config.json").read_bytes()
    hub.fail_next = 9
    with pytest.raises(FaultError, match="answered 503"):
        list(source.stream("config.json"))


def test_a_reader_can_stop_during_a_wait(hub, waits):
    chunks = HubSource(REPO).stream("config.json")
    hub.fail_next, hub.failure_headers = 1, {"Retry-After": 200}
    assert (next(chunks), waits) == (b"", [1])
    assert b"".join(chunks)
    assert sum(waits) == 200


def test_a_402_quotes_the_hub_without_its_link_s_query(hub):
    hub.fail_with, hub.failure_headers = 402, {"X-Error-Message": f"Storage limit reached: /pay?key={TOKEN}"}
    assert "(402: Storage limit reached: /pay)" in str(fault_of())


def test_a_403_from_the_cdn_does_not_blame_the_token(hub):
    with Hub() as hub.cdn:
        hub.cdn.fail_with = 403
        error = fault_of()
    assert (error.fault.reason, len(hub.cdn.requests)) == ("CdnDenied", 4)
    assert f"but {hub.cdn.url.removeprefix('http://')}, which serves its files" in str(error)


def test_a_blocked_cdn_is_named(hub):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unanswered.getsockname()[1]}"
        hub.cdn = SimpleNamespace(url=f"http://{host}")
        assert f"from {host}, which could not be reached (ConnectError). Allow that host" in str(fault_of())


def test_a_transfer_that_keeps_breaking_is_an_outage_not_a_damaged_file(hub):
    hub.ignore_range = True
    hub.tamper = lambda path, offset, chunk: chunk[:100] if path == "model.safetensors" else chunk
    assert fault_of().fault.reason == "HubUnavailable"


def test_a_hub_that_hangs_is_given_up_on(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
    monkeypatch.setattr(hub_client.constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.05)
    released = threading.Event()
    hub.tamper = lambda path, offset, chunk: released.wait(30) and chunk
    try:
        assert "did not answer in time" in str(fault_of())
    finally:
        released.set()


def test_an_endpoint_s_password_is_not_shown(monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://user:{TOKEN}@127.0.0.1:{unanswered.getsockname()[1]}")
        assert fault_of().fault.reason == "HubUnavailable"
    monkeypatch.setenv("HF_ENDPOINT", "no address")
    assert fault_of().fault.reason == "BadEndpoint"


def test_a_proxy_setting_that_makes_no_sense(monkeypatch):
    monkeypatch.setenv("https_proxy", f"htp://user:{TOKEN}@127.0.0.1:1")
    close_session()
    assert fault_of().fault.reason == "BadNetworkSettings"
