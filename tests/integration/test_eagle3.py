"""EAGLE3, through the real preflight and fetch."""

from testbed.harness.bench import spec
from testbed.harness.traffic import steady_load
from tests.unit.preflight.pairs import Pair


def test_a_rollback_to_an_eagle3_fallback_needs_no_hub(bench, qwen, tmp_path):
    Pair(tmp_path).drafter("eagle3")
    commit = bench.hub.publish("acme/eagle3", tmp_path / "drafter")
    fallbacks = [{"method": "eagle3", "drafter": {"uri": "hf://acme/eagle3"}}, {"method": "none"}]
    qwen.apply(spec(speculation={"fallbacks": fallbacks}))
    assert qwen.wait_for_outcome("Serving")["method"] == "dflash"
    qwen.wait_for("Guarded", "Scraping")

    bench.hub.fail_with = 503
    with steady_load(qwen, "Something unfamiliar", max_tokens=16):
        qwen.wait(lambda status: status["phase"] != "Serving")
    status = qwen.wait_for_phase("RolledBack")
    assert (status["method"], status["drafterCommit"]) == ("eagle3", commit)
    assert len(status["acceptance"]["perPosition"]) == 3
