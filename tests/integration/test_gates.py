"""Approval, canaries and restarts under streaming load."""

import pytest

from testbed.harness.bench import SECOND, engine_env, is_stopping, spec, uids
from testbed.harness.steering import ask, wait_for_restart
from testbed.harness.traffic import steady_load

# A reply outlasts the drain delay, so streams are in flight when an engine is told to stop.
LONG_STREAMS = {"clients": 2, "max_tokens": 2000, "ignore_eos": True}
SLOW_STEPS = {"STANDIN_STEP_SECONDS": 0.004}


def running(resource):
    return uids(pod for pod in resource.engine_pods() if not is_stopping(pod))


def prompt(turn):
    return f"Question {turn}"


def test_no_request_fails_in_an_approved_canary_a_rejected_one_or_a_restart(bench):
    bench.add_node("gpu-1", gpus=4)
    qwen, canary = bench.deployment("qwen"), {"canary": {"duration": "3s"}}
    qwen.timeout = 120
    qwen.apply(spec(engine=engine_env(**SLOW_STEPS)))
    first = qwen.wait_for_phase("Serving")["servingRevision"]

    with steady_load(qwen, "Hello", **LONG_STREAMS) as long, steady_load(qwen, prompt, clients=4) as short:
        qwen.apply(spec(engine=engine_env(**SLOW_STEPS), drafter=SECOND, rollout={"approval": "Manual"} | canary))
        waiting = qwen.wait_for_phase("AwaitingApproval")
        assert (waiting["comparison"]["source"], waiting["comparison"]["stable"]["revision"]) == ("Trial", first)
        assert len(set(short.answered)) == 1, "it got traffic before its approval"
        ask(qwen, "promote")
        assert qwen.wait_for_outcome("Serving")["servingRevision"] == waiting["candidateRevision"]

        stable = running(qwen)
        weaker = engine_env(**SLOW_STEPS, STANDIN_CHANCE=0.6)
        qwen.apply(spec(engine=weaker, drafter=SECOND, rollout=canary, trial={"maxRelativeDrop": 1}))
        rejected = qwen.wait_for_outcome("RolledBack")["history"][0]
        assert rejected["reason"] in ("CanaryDraftsWorse", "CanarySlower"), rejected["message"]
        assert stable <= running(qwen)

        ask(qwen, "restart")
        assert wait_for_restart(qwen)["servingRevision"] == waiting["candidateRevision"]
        assert stable.isdisjoint(running(qwen))
        qwen.wait(lambda _: len(qwen.engine_pods()) == 1)
    assert short.failures + long.failures == []
    assert len(set(short.answered)) == 4
    assert {"AwaitingApproval", "Canary", "PromoteAccepted", "RestartAccepted"} <= {e["reason"] for e in qwen.events()}


def test_with_no_spare_gpus_it_waits_before_the_old_pod_stops_and_skips_the_canary(qwen):
    qwen.apply(spec())
    qwen.wait_for_phase("Serving")
    old = running(qwen)
    qwen.apply(spec(drafter=SECOND, rollout={"approval": "Manual", "canary": {}}))
    candidate = qwen.wait_for_phase("AwaitingApproval")["candidateRevision"]
    qwen.wait(lambda _: uids(qwen.engine_pods()) == old)
    assert running(qwen) == old

    ask(qwen, "promote")
    status = qwen.wait_for_outcome("Serving")
    assert status["servingRevision"] == candidate
    assert "CanarySkipped" in {each["code"] for each in status["findings"]} & {e["reason"] for e in qwen.events()}


@pytest.mark.lengthy
def test_a_restart_with_no_spare_gpus_picks_up_a_rotated_key_one_pod_at_a_time(bench):
    bench.add_node("gpu-1", gpus=4)
    bench.create("secrets", "keys", stringData={"api": "old-key"})
    qwen = bench.deployment("qwen")
    qwen.apply(spec(replicas=2, engine={"apiKeySecretRef": {"name": "keys", "key": "api"}}))
    revision = qwen.wait_for_phase("Serving")["servingRevision"]
    qwen.kubectl("patch", "secret", "keys", "--patch", '{"stringData": {"api": "new-key"}}')

    ask(qwen, "restart")
    status = qwen.wait(lambda status: status["phase"] == "Serving" or not status["readyReplicas"])
    assert (status["readyReplicas"], [each["revision"] for each in status["history"]]) == (2, [revision])
    assert [bool(qwen.chat("Hello", url, "new-key")["choices"]) for url in qwen.endpoints()] == [True, True]
