"""dflashctl replay, on replies in the shapes that Prometheus gives and that people save."""

import io
import itertools
import json

import numpy as np
import pytest

from benchmarks.guard.rules import Guard
from benchmarks.guard.traffic import Traffic, simulate
from dflash_operator.cli.main import main
from dflash_operator.guard.floors import floors_of

START = 1_700_000_000
REQUESTS, DRAFTS = "vllm:request_success_total", "vllm:spec_decode_num_drafts_total"
DRAFTED, ACCEPTED = "vllm:spec_decode_num_draft_tokens_total", "vllm:spec_decode_num_accepted_tokens_total"
FALL = [3.5] * 120 + [1.05] * 10
FALL_FOUND = [START + 15 * 126]


def series_of(rows, **labels):
    """Each row is the seconds since the start, and the totals of requests, drafts and accepted tokens."""
    columns = {REQUESTS: (1, 1), DRAFTS: (2, 1), DRAFTED: (2, 15), ACCEPTED: (3, 1)}
    return [
        {
            "metric": {"__name__": name, "model_name": "qwen", **labels},
            "values": [[START + row[0], str(row[column] * factor)] for row in rows],
        }
        for name, (column, factor) in columns.items()
    ]


def pod(lengths, start=0, **labels):
    """One request of each length, a scrape apart."""
    accepted = itertools.accumulate((round(100 * (length - 1)) for length in lengths), initial=0)
    return series_of([(start + 15 * n, n, 100 * n, total) for n, total in enumerate(accepted)], **labels)


def reply(series):
    return {"status": "success", "data": {"resultType": "matrix", "result": series}}


def changed(series, change):
    return [{**one, "values": change(one["values"])} for one in series]


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *arguments):
        file = tmp_path / "history.json"
        file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return main(["replay", str(file), *arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def report(run):
    def report(content, *arguments):
        status, out, _ = run(content, "-o", "json", *arguments)
        found = json.loads(out)
        assert status == bool(found["breaches"] or found["hangs"] or any("engine" in bad for bad in found["badPods"]))
        return found

    return report


def times(report):
    return [breach["time"] for breach in report["breaches"]]


def test_the_report_gives_each_breach_and_the_figures_for_choosing_a_threshold(report):
    found = report(reply(pod(FALL, pod="a")))

    assert [(breach["time"], breach["reason"]) for breach in found["breaches"]] == [
        (*FALL_FOUND, "LowAcceptanceLength")
    ]
    assert found["overall"] == {"requests": 130, "length": 3.31, "rate": 0.154}
    assert found["lowest"] == {"time": START + 1500, "requests": 100, "length": 3.5, "rate": 0.167}
    assert (found["pods"], found["badPods"], found["start"], found["end"]) == (["a"], [], START, START + 15 * 130)


def as_sglang(series, ranks=1):
    """The same history as SGLang records it: passes of 16 tokens, counted by each rank."""
    requests, drafts, _, accepted = (one["values"] for one in series)
    tokens = [[time, str(float(a) + float(d))] for (time, a), (_, d) in zip(accepted, drafts, strict=True)]
    found = [("num_requests_total", {"is_streaming": "true"}, requests)]
    for rank in ({"tp_rank": str(number)} for number in range(ranks)):
        found += [
            ("realtime_spec_verify_calls_total", rank, drafts),
            ("realtime_tokens_total", rank | {"mode": "decode"}, tokens),
            ("realtime_tokens_total", rank | {"mode": "prefill_compute"}, tokens),
            ("spec_num_draft_tokens", rank, [[time, "16"] for time, _ in drafts]),
        ]
    shared = series[0]["metric"] | {"engine_type": "unified"}
    return [{"metric": shared | labels | {"__name__": f"sglang:{name}"}, "values": v} for name, labels, v in found]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("history", [pod(FALL), series_of([(0, 50, 900, 900), (15, 1, 10, 20), (30, 2, 30, 50)])])
def test_sglangs_counters_give_the_same_report(report, history, ranks):
    assert report(reply(as_sglang(history, ranks))) == report(reply(history))


def test_a_reply_with_two_engines_needs_a_choice(run, report):
    both = reply(pod([3.5] * 130) + as_sglang(pod(FALL)))
    status, _, error = run(both)
    assert (status, "choose one with --engine" in error) == (2, True)
    assert times(report(both, "--engine=sglang")) == FALL_FOUND


def test_the_text_says_the_same(run):
    assert run(reply(pod(FALL))) == (
        1,
        "1 pod, 2023-11-14T22:13:20Z to 2023-11-14T22:45:50Z\n"
        "overall: length 3.31, rate 15.4%, over 130 requests\n"
        "lowest:  length 3.50, rate 16.7%, over 100 requests, ending 2023-11-14T22:38:20Z\n"
        "1 breach:\n"
        "  2023-11-14T22:44:50Z  over 6 requests, acceptance length 1.05 is under the minimum of 1.5 (rate 0.3%)\n",
        "",
    )


def test_it_starts_afresh_after_each_breach_and_the_text_lists_the_first(run, report):
    history = reply(pod([1.0] * 6 * 25))

    assert times(report(history)) == [START + 15 * 6 * n for n in range(1, 26)]
    assert "and 5 more" in run(history)[1]


@pytest.mark.parametrize(
    ("arguments", "reasons"),
    [
        ((), set()),
        (("--min-acceptance-length", "3"), {"LowAcceptanceLength"}),
        (("--min-acceptance-rate", "0.15"), {"LowAcceptanceRate"}),
    ],
)
def test_the_thresholds_are_options(report, arguments, reasons):
    assert {breach["reason"] for breach in report(reply(pod([2.0] * 60)), *arguments)["breaches"]} == reasons


def test_it_agrees_with_the_operators_guard_on_noisy_traffic(report):
    # So busy that no scrape repeats the last, which replay would take for a short query step.
    trace = simulate(Traffic(120, 7200, 3.5, 6000, 1.9, restarts_a_day=24), np.random.default_rng(1))
    rows = np.column_stack([trace.times, trace.totals])[trace.answered].tolist()
    live = [START + time for time in Guard(floors_of(2.5, None)).alarms([trace])]

    assert len(live) > 5
    assert times(report(reply(series_of(rows)), "--min-acceptance-length", "2.5")) == live


def test_a_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(reply(pod(FALL))).encode())))

    assert main(["replay", "-"]) == 1


def in_two_replies(series):
    halves = (changed(series, lambda values: values[120:]), changed(series, lambda values: values[:125]))
    return "\n".join(json.dumps(reply(half)) for half in halves).encode()


def with_a_late_reason(series):
    late = {"metric": {**series[0]["metric"], "finished_reason": "abort"}, "values": [[START + 900, "0"]]}
    return reply([*series, late])


SAME_HISTORY = {
    "data alone": lambda series: reply(series)["data"],
    "result alone": lambda series: series,
    "BOM": lambda series: json.dumps(reply(series)).encode("utf-8-sig"),
    "UTF-16 and CRLF": lambda series: json.dumps(reply(series), indent=1).replace("\n", "\r\n").encode("utf-16"),
    "two replies that overlap": in_two_replies,
    "a reason that comes late": with_a_late_reason,
    "newest first": lambda series: changed(series, lambda values: values[::-1]),
    "numbers": lambda series: changed(series, lambda values: [[time, float(value)] for time, value in values]),
    "a gap": lambda series: changed(series, lambda values: values[:20] + values[80:]),
    "NaN": lambda series: [*changed(series[:1], lambda v: [*v[:9], [v[9][0], "NaN"], *v[10:]]), *series[1:]],
    "a short step": lambda series: changed(series, lambda v: [[t + late, x] for t, x in v for late in (0, 5, 10)]),
    "other metrics": lambda series: [*series, {"metric": {"__name__": "up"}, "values": [[START, "1"]]}],
    "underscores": lambda series: json.dumps(series).replace("vllm:", "vllm_").encode(),
    "scraped twice": lambda series: [{**s, "metric": {**s["metric"], "job": job}} for s in series for job in "xy"],
}


@pytest.mark.parametrize("form", SAME_HISTORY)
def test_other_forms_of_a_history_give_the_same_result(report, form):
    found = report(SAME_HISTORY[form](pod(FALL, pod="a")))

    assert (times(found), found["overall"]["requests"], found["pods"]) == (FALL_FOUND, 130, ["a"])


def test_the_engines_of_a_pod_are_summed(report):
    found = report(pod([4.0] * 50, pod="a", engine="0") + pod([2.0] * 50, pod="a", engine="1"))

    assert (found["pods"], found["overall"]["requests"], found["overall"]["length"]) == (["a"], 100, 3.0)


def test_a_bad_engine_of_a_pod_is_named(report):
    sound = [series for engine in "012" for series in pod([3.5] * 130, pod="a", engine=engine)]
    found = report(sound + pod(FALL, pod="a", engine="3"))

    assert (found["breaches"], [(bad["pod"], bad["engine"]) for bad in found["badPods"]]) == ([], [("a", "3")])


def with_activity(series, **columns):
    """Add metrics of the wider query, each as a function of the scrape's number."""
    labels, moments = series[0]["metric"], [time for time, _ in series[0]["values"]]
    return series + [
        {"metric": labels | {"__name__": f"vllm:{name}"}, "values": [[t, str(value(n))] for n, t in enumerate(moments)]}
        for name, value in columns.items()
    ]


STANDING_STILL = series_of([(15 * n, min(n, 20), 100 * min(n, 20), 250 * min(n, 20)) for n in range(40)], pod="a")


def test_the_wider_query_shows_a_hang(run, report):
    history = with_activity(
        STANDING_STILL, num_requests_running=lambda n: 2, generation_tokens_total=lambda n: 350 * min(n, 20)
    )

    assert [(hang["pod"], hang["time"]) for hang in report(history)["hangs"]] == [("a", START + 15 * 20 + 120)]
    assert "a: the engine has requests, and has made no progress" in run(history)[1]
    assert report(STANDING_STILL)["hangs"] == []


def test_the_wider_query_shows_that_drafting_has_stopped(report):
    history = with_activity(STANDING_STILL, generation_tokens_total=lambda n: 350 * n)

    assert report(history)["breaches"][0]["reason"] == "NotSpeculating"
    assert report(history, "--may-not-draft")["breaches"] == []


@pytest.mark.parametrize("label", ["pod", "model_name"])
def test_control_codes_in_a_label_stay_text(run, label):
    _, out, error = run(pod([3.5] * 130, **{label: "a"}) + pod(FALL, **{label: "b\x1b[2J"}))

    assert ("[2J" in out + error, "\x1b" in out + error) == (True, False)


def test_a_short_step_does_not_hide_a_long_odd_request(report):
    rows = [(15 * n, n // 2, 430 * n + 150 * (n // 2), 375 * (n // 2)) for n in range(300)]
    repeated = [(time + late, *totals) for time, *totals in rows for late in (0, 5, 10)]
    found = report(series_of(repeated), "--min-acceptance-length", "2.5")

    assert (found["overall"]["length"], found["breaches"]) == (1.37, [])


def test_resets_are_no_evidence(report):
    lives = [pod([3.5] * 5, start=90 * life) for life in range(40)]
    found = report([series for life in lives for series in life])

    assert (found["breaches"], found["overall"]) == ([], {"requests": 200, "length": 3.5, "rate": 0.167})


@pytest.mark.parametrize("offset", [0, 6.25])
@pytest.mark.parametrize(("label", "name"), [("pod", "b"), ("instance", "b"), ("replica_id", "replica_id=b")])
def test_a_bad_pod_is_listed_apart_from_the_breaches(run, report, label, name, offset):
    history = pod([3.5] * 130, **{label: "a"}) + pod(FALL, start=offset, **{label: "b"})
    found = report(history)

    assert found["breaches"] == []
    assert [(bad["pod"], bad["time"]) for bad in found["badPods"]] == [(name, FALL_FOUND[0] + offset)]
    assert f"{name}: acceptance length 1.05" in run(history)[1]


def test_a_pod_that_has_gone_cannot_vouch_for_its_successor(report):
    found = report(pod([3.5] * 120, pod="old") + pod([1.05] * 10, start=15 * 120, pod="new"))

    assert (times(found), found["badPods"]) == (FALL_FOUND, [])


def test_an_idle_history_says_that_there_was_nothing_to_judge(run):
    status, out, _ = run(series_of([(0, 0, 0, 0), (15, 0, 0, 0)]))

    assert status == 0
    assert "nothing to judge" in out


VECTOR = [{"metric": {"__name__": DRAFTS}, "value": [START, "1"]}]
UNUSABLE = {
    "it is empty": b" \n",
    "not JSON": b"<html>Sign in</html>",
    "cut short": json.dumps(reply(pod(FALL))).encode()[:-40],
    "is not JSON": b"\xc3\x28\xff\xfe\x80",
    "it is not JSON": b"[" * 100_000,
    "no matrix": {"frames": []},
    "holds no matrix": reply([{"metric": None, "values": []}]),
    "(exceeded maximum resolution)": {"status": "error", "error": "exceeded maximum resolution"},
    "one instant": {"status": "success", "data": {"resultType": "vector", "result": VECTOR}},
    "not a history": VECTOR,
    "matched no series": reply([]),
    "no __name__": reply([{**series, "metric": {"pod": "a"}} for series in pod(FALL)]),
    f"no values of {REQUESTS}:": reply(pod(FALL)[1:]),
    f"no values of {DRAFTS}, {DRAFTED}, {ACCEPTED}:": reply(pod(FALL)[:1]),
    'add model_name="llama"': reply(pod(FALL) + pod(FALL, model_name="llama")),
    "no pod has all four": reply(pod(FALL, pod="a")[:2] + pod(FALL, pod="b")[2:]),
    "not a [time, value] pair": changed(pod(FALL), lambda values: [[START, None]]),
    "not a time in Unix seconds": changed(pod(FALL), lambda values: [[1000 * START, "1"]]),
}


@pytest.mark.parametrize("message", UNUSABLE)
def test_a_reply_that_will_not_do_is_explained(run, message):
    status, out, error = run(UNUSABLE[message])

    assert (status, out) == (2, "")
    assert message in error


def test_a_missing_file_is_explained_in_json_too(tmp_path, capsys):
    assert main(["replay", str(tmp_path / "none.json"), "-o", "json"]) == 2
    assert "No such file" in json.loads(capsys.readouterr().out)["fault"]["message"]


@pytest.mark.parametrize(
    ("option", "value", "fix"),
    [("rate", "10", "10 % is 0.1"), ("length", "0.3", "1 or more"), ("length", "nan", "is not a valid threshold")],
)
def test_a_threshold_that_the_resource_would_refuse_is_refused(run, option, value, fix):
    status, _, error = run(reply(pod(FALL)), f"--min-acceptance-{option}", value)

    assert status == 2
    assert fix in error
