"""`dflashctl trial --baseline`. Step times are so far apart here that a busy machine changes no verdict."""

import json

import pytest

from dflash_operator.cli.main import main

pytestmark = pytest.mark.parametrize("start_engine", ["vllm"], indirect=True)
QUICK = ("--max-tokens=24", "--no-check-replies")
PROMPTS = b"One\nTwo\nThree"
STEP = 0.01


@pytest.fixture
def plain(start_engine):
    return start_engine(speculating=False, step_seconds=STEP)[1]


def costing(start_engine, step_seconds, seconds_a_stream=0):
    server, url = start_engine(step_seconds=step_seconds)
    server.draft_seconds = seconds_a_stream / 7
    return server, url


def test_a_slower_engine_fails_whatever_its_acceptance(start_engine, plain, trial):
    status, report = trial(costing(start_engine, 20 * STEP)[1], *QUICK, f"--baseline={plain}", prompts=PROMPTS)
    assert (status, report["reason"], report["acceptance"]["length"] > 3) == (1, "SlowerThanBaseline", True)
    assert [row["concurrency"] for row in report["comparison"]] == [1, 8]
    assert report["comparison"][0]["breakEvenLength"] > 6


def test_one_that_is_slower_only_under_load_passes_with_a_warning_and_the_table(start_engine, tmp_path, capsys):
    (tmp_path / "prompts").write_bytes(PROMPTS)
    # With shorter steps, 32 streams would wait for this process and not for the engine.
    plain = start_engine(speculating=False, step_seconds=4 * STEP)[1]
    url = costing(start_engine, 0, 4 * STEP)[1]
    assert (
        main(["trial", url, *QUICK, f"--baseline={plain}", "--concurrency=32,1", f"--prompts={tmp_path}/prompts"]) == 0
    )
    *_, heading, one, many, warning = capsys.readouterr().out.splitlines()
    assert " ".join(heading.split()) == "CONCURRENCY STEP LENGTH TOKENS/S BASELINE SPEED-UP BREAK-EVEN LENGTH NOISE"
    assert float(one.split()[6]) > 1 > float(many.split()[6])
    assert warning.startswith("warning SlowerUnderLoad: Speculation loses under load: at concurrency 32")


def test_a_slow_prompt_is_not_slow_decoding(start_engine, plain, trial):
    server, url = costing(start_engine, STEP)
    server.prompt_seconds = 1
    status, report = trial(url, *QUICK, "--concurrency=1", f"--baseline={plain}", prompts=PROMPTS)
    assert (status, report["firstTokenSeconds"] >= 1, report["tokensPerSecond"] < 24) == (0, True, True)
    assert report["comparison"][0]["speedup"] > 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_report_is_a_baseline_for_the_same_prompts_only(start_engine, plain, trial, tmp_path, encoding):
    saved, options = tmp_path / "none.json", (*QUICK, "--concurrency=1")
    saved.write_text(json.dumps(trial(plain, *options, prompts=PROMPTS)[1]), encoding=encoding)
    url = costing(start_engine, 12 * STEP)[1]
    assert trial(url, *options, f"--baseline={saved}", prompts=PROMPTS)[1]["reason"] == "SlowerThanBaseline"
    status, report = trial(url, *options, f"--baseline={saved}", "--max-tokens=12", prompts=PROMPTS)
    assert (status, report["comparison"], report["findings"][0]["code"]) == (0, [], "SpeedNotCompared")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("passed: it answered", "not a trial's report"),
        ('{"fault": {}}', "not a trial's report"),
        ('{"passed": true, "reason": "Answered", "message": ""}', "no step times"),
    ],
)
def test_an_unusable_report_is_refused_before_anything_is_sent(start_engine, trial, tmp_path, content, cause):
    server, url = start_engine()
    if content:
        (tmp_path / "none.json").write_text(content)
    status, report = trial(url, f"--baseline={tmp_path / 'none.json'}")
    assert (status, cause in report["fault"]["message"], list(server.requests)) == (2, True, [])


def test_a_baseline_that_fails_is_no_verdict(start_engine, trial):
    status, report = trial(start_engine()[1], f"--baseline={start_engine(dies=True)[1]}")
    assert (status, report["fault"]["reason"]) == (3, "BaselineNotMeasured")
