"""`dflashctl trial` against the stand-in engines, which it tells apart by itself."""

import codecs
import hashlib

import pytest

from dflash_operator.cli.main import main
from dflash_operator.probe.prompts import MOST_BYTES, built_in_prompts
from testbed.harness.deployment import open_chat


@pytest.mark.parametrize("start_engine", ["sglang"], indirect=True)
def test_one_short_prompt_is_enough_for_an_engine_that_is_slow_to_tell_its_draft_size(start_engine, trial):
    status, report = trial(start_engine()[1], prompts=b"Hello")
    acceptance = report["acceptance"]
    assert (status, acceptance["perPosition"]) == (0, [])
    assert 1 + 7 * acceptance["rate"] == pytest.approx(acceptance["length"], abs=0.01)
    assert acceptance["length"] == pytest.approx(4.2, abs=0.3)


@pytest.mark.parametrize("start_engine", ["sglang"], indirect=True)
def test_an_engine_that_never_tells_it_is_no_verdict(start_engine, trial, monkeypatch):
    monkeypatch.setattr("testbed.standins.fake_sglang.metrics.PASSES_BETWEEN_GAUGES", 10**6)
    status, report = trial(start_engine()[1])
    assert (status, report["fault"]["reason"]) == (3, "DraftSizeUnknown")


@pytest.mark.parametrize("start_engine", ["vllm"], indirect=True)
def test_a_sound_engine_passes_and_its_positions_are_drawn(start_engine, capsys):
    _, url = start_engine()
    assert main(["trial", f"{url.removeprefix('http://')}/v1/"]) == 0
    verdict, speed, _, *bars = capsys.readouterr().out.splitlines()[:10]
    assert verdict.startswith("passed: acceptance length 4.")
    assert speed.endswith(f"over {len(built_in_prompts())} prompts")
    assert [bar.count("#") for bar in bars] == sorted((bar.count("#") for bar in bars), reverse=True) != [0] * 7


@pytest.mark.parametrize(
    ("arguments", "prompts", "reason"),
    [((), b"unfamiliar", "LowAcceptanceLength"), (("--min-acceptance-rate=0.9",), b"Hello", "LowAcceptanceRate")],
)
def test_each_threshold_holds_on_its_own(start_engine, trial, arguments, prompts, reason):
    status, report = trial(start_engine()[1], *arguments, prompts=prompts)
    assert (status, report["reason"]) == (1, reason)


def test_earlier_and_concurrent_traffic_does_not_count(start_engine, trial):
    server, url = start_engine()
    open_chat(url, "unfamiliar", max_tokens=200).close()
    alone = trial(url, prompts=b"Hello")[1]["acceptance"]["length"]

    count = server.metrics.count_draft
    server.metrics.count_draft = lambda accepted, *_: [count(each) for each in (accepted, *[0] * 20)]
    assert trial(url, "--under-traffic", prompts=b"Hello")[1]["acceptance"]["length"] == pytest.approx(alone, rel=0.05)
    assert alone > 3.5


def test_no_speculation_only_has_to_answer_unless_some_is_expected(start_engine, trial):
    _, url = start_engine(speculating=False)
    assert trial(url, prompts=b"Hello")[1]["reason"] == "Answered"
    assert trial(url, "--expect-speculation", prompts=b"Hello")[1]["reason"] == "NotSpeculating"


def test_an_engine_error_is_a_verdict(start_engine, trial):
    status, report = trial(start_engine(dies=True)[1])
    assert (status, report["reason"]) == (1, "EngineError")


def test_a_busy_engine_is_no_verdict(start_engine, trial):
    status, report = trial(start_engine()[1], prompts=b"Please be busy")
    assert (status, report["fault"]["reason"]) == (3, "EngineBusy")


@pytest.mark.parametrize("prompts", [None, b"\n", b"word " * 300], ids=["missing", "empty", "too long"])
def test_optional_prompts_that_are_unusable_give_way_to_the_built_in_ones(start_engine, trial, tmp_path, prompts):
    arguments = start_engine(max_length=256)[1], f"--prompts={tmp_path / 'none'}", "--min-acceptance-length=7"
    assert "fault" in trial(*arguments, prompts=prompts)[1]
    assert trial(*arguments, "--prompts-optional", prompts=prompts)[0] == 0
    assert trial(*arguments, "--prompts-optional", prompts=b"Hello")[0] == 1


def test_prompts_that_are_too_long_are_skipped(start_engine, trial):
    _, url = start_engine(max_length=256)
    assert trial(url)[1]["requests"] == len(built_in_prompts()) - 2
    assert trial(url, prompts=b"word " * 300)[1]["fault"]["reason"] == "PromptsRefused"


def test_a_missing_key_or_engine_is_no_verdict(start_engine, trial, monkeypatch):
    server, url = start_engine(api_key="secret")
    status, report = trial(url)
    assert (status, report["fault"]["reason"]) == (3, "Unauthorized")
    monkeypatch.setenv("DFLASH_API_KEY", "secret\n")
    assert trial(url)[0] == 2
    monkeypatch.setenv("DFLASH_API_KEY", "secret")
    assert trial(url, prompts=b"Hello")[0] == 0
    server.shutdown()
    server.server_close()
    assert "Connection refused" in trial(url)[1]["fault"]["message"]


@pytest.mark.parametrize(
    "saved",
    [codecs.BOM_UTF8 + "Grüße\r\n\r\n  two \r\n".encode(), "Grüße\r\ntwo".encode("utf-16"), "Grüße\rtwo".encode()],
)
def test_prompts_are_read_as_people_save_them(trial, saved):
    assert trial("--list-prompts", prompts=saved) == (0, ["Grüße", "two"])


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"\n \n", "0 prompts"),
        (b"a\n" * 201, "201 prompts"),
        (b"a" * (MOST_BYTES + 1), "over 1 MiB"),
        ("one\nGrüße".encode("cp1252"), "line 2 of the prompts is not UTF-8"),
    ],
    ids=["none", "too many", "too long", "not UTF-8"],
)
def test_unusable_prompts_are_refused_with_the_cause(trial, saved, cause):
    status, report = trial("--list-prompts", prompts=saved)
    assert status == 2
    assert cause in report["fault"]["message"]


def test_the_digest_of_plain_prompts_is_the_one_that_earlier_releases_stored(start_engine, trial):
    url, digest = start_engine()[1], hashlib.sha256(b'["Hello"]').hexdigest()[:10]
    assert trial(url, prompts=b"Hello")[1]["promptsDigest"] == digest
    assert trial(url, prompts=[{"prompt": "Hello"}])[1]["promptsDigest"] == digest
    assert trial(url, "--max-tokens=200", prompts=b"Hello")[1]["promptsDigest"] != digest


def test_sound_short_prompts_do_not_hide_a_collapse_on_long_ones(start_engine, trial):
    _, url = start_engine()
    short = b"".join(b"Question %d\n" % number for number in range(9))
    status, report = trial(url, prompts=short + b"unfamiliar " * 400)
    assert (status, report["reason"]) == (1, "LongPromptsCollapse")
    assert report["acceptance"]["length"] < 1.3
    assert trial(url, prompts=short + b"well known " * 400)[0] == 0
