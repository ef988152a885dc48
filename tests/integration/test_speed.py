"""Baselines, corrupt replies and the live speed-up, on the real control plane."""

from testbed.harness.bench import SECOND, engine_env, is_serving, spec, uids
from testbed.harness.traffic import steady_load

COMPARED = {"baseline": "Auto", "maxTokens": 24, "promptsConfigMapRef": {"name": "trial", "key": "prompts"}}


def compared(bench, draft_seconds, **changes):
    """With seven tokens, a step takes 10 ms, and seven times `draft_seconds` for each request in flight."""
    bench.create("configmaps", "trial", data={"prompts": "\n".join(f'{{"prompt": "Secret {n}"}}' for n in range(3))})
    engine = engine_env(STANDIN_STEP_SECONDS=0.01, STANDIN_DRAFT_SECONDS=draft_seconds)
    return spec(engine=engine, trial=COMPARED | changes.pop("trial", {}), **changes)


def baseline_pods(bench, status):
    known = {entry["revision"] for entry in status["history"]}
    engines = (
        pod for pod in bench.pod_history() if pod["metadata"]["labels"]["app.kubernetes.io/component"] == "engine"
    )
    return [pod for pod in engines if pod["metadata"]["labels"]["serving.dflash.dev/revision"] not in known]


def test_a_first_deployment_that_is_slower_than_no_speculation_is_rejected(bench, qwen):
    qwen.timeout = 120
    qwen.apply(compared(bench, 0.03, trial={"concurrency": [1]}))
    status = qwen.wait_for_outcome("RolledBack")
    assert (status["conditions"]["Ready"]["reason"], status["method"]) == ("SlowerThanBaseline", "none")
    assert status["history"][-1]["acceptance"]["length"] > 3 > 1 > status["history"][-1]["speedup"]
    assert len(uids(baseline_pods(bench, status))) == 1
    assert not any(map(is_serving, baseline_pods(bench, status)))
    assert len(qwen.children("controllerrevisions", "apps/v1")) == 2
    for pod in qwen.children("pods"):
        assert "Secret 0" not in qwen.kubectl("logs", "--all-containers", pod["metadata"]["name"]).stdout


def test_it_pays_alone_loses_under_load_and_falls_back_only_with_a_minimum(bench, qwen):
    qwen.timeout = 120
    wanted = compared(bench, 0.001, trial={"concurrency": [1, 32]})
    qwen.apply(wanted)
    status = qwen.wait_for_outcome("Serving")
    assert (status["speed"]["source"], status["speedup"] > 1) == ("Trial", True)
    assert any("at concurrency 32" in finding["message"] for finding in status["findings"])
    heading, row = qwen.kubectl("get", "dfd").stdout.splitlines()
    assert float(row.split()[heading.split().index("SPEEDUP")]) == status["speedup"]

    qwen.apply(wanted := wanted | {"drafter": SECOND})
    status = qwen.wait(lambda now: now["phase"] == "Serving" and now["servingRevision"] != status["servingRevision"])
    assert (len(uids(baseline_pods(bench, status))), status["speedup"] > 1) == (1, True)

    with steady_load(qwen, "Request {}".format, clients=24):
        status = qwen.wait(lambda now: now["speed"]["isTooSlow"])
        assert (status["speedup"] < 1, status["speed"]["concurrency"] > 6, status["phase"]) == (True, True, "Serving")
        qwen.apply(wanted | {"guard": {"minSpeedup": 1, "patience": "2s"}})
        qwen.wait(lambda now: now["phase"] != "Serving")
    status = qwen.wait_for_phase("RolledBack")
    assert (status["conditions"]["Ready"]["reason"], status["method"]) == ("WorkloadShift", "none")


def test_garbled_sampling_never_gets_traffic_and_a_greedy_default_serves(qwen):
    engine = engine_env(STANDIN_FAULT="garbled-when-sampling")
    qwen.apply(spec(engine=engine))
    status = qwen.wait_for_outcome("RolledBack")
    assert (status["conditions"]["Ready"]["reason"], status["method"]) == ("CorruptReplies", "none")
    qwen.apply(spec(engine=engine | {"extraArgs": ['--override-generation-config={"temperature": 0}']}))
    assert qwen.wait_for_outcome("Serving")["method"] == "dflash"


def test_a_broken_tool_call_is_caught_when_a_parser_is_on(qwen):
    arguments = {"extraArgs": ["--enable-auto-tool-choice", "--tool-call-parser=hermes"]}
    qwen.apply(spec(engine=engine_env(STANDIN_FAULT="broken-tool-calls") | arguments))
    assert "tool call whose arguments" in qwen.wait_for_outcome("RolledBack")["conditions"]["Ready"]["message"]


def test_the_guard_takes_scheduled_zeros_for_what_they_are(qwen):
    schedule = {"tokensByConcurrency": [{"upTo": 1, "tokens": 5}, {"tokens": 0}]}
    qwen.apply(spec(speculation=schedule, engine=engine_env(STANDIN_STEP_SECONDS=0.002)))
    qwen.wait_for("Guarded", "Scraping")
    assert len(qwen.status["acceptance"]["perPosition"]) == 5
    with steady_load(qwen, "Request {}".format, clients=6, max_tokens=200) as outcome:
        qwen.wait(lambda _: len(outcome.answered) >= 60)
    assert (qwen.status["phase"], qwen.status["conditions"]["Degraded"]["status"]) == ("Serving", "False")
