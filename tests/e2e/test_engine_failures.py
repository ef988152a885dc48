"""The guard on real vLLM: health checks do not fool it, and it finds an engine whose core has stopped."""

import os
import signal
import time
from pathlib import Path

import pytest

from testbed.harness.bench import uids
from testbed.harness.deployment import open_chat
from testbed.harness.real_platform import real_platform
from testbed.harness.traffic import steady_load
from testbed.local_cluster.polling import eventually

pytestmark = pytest.mark.lengthy


@pytest.fixture(scope="module")
def platform():
    with real_platform(print) as platform:
        platform.deployment.apply(platform.spec())
        platform.deployment.wait_for_outcome("Serving")
        platform.deployment.wait_for("Guarded", "Scraping")
        yield platform


def descendants(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            yield child
            yield from descendants(child)


def test_one_token_requests_raise_no_breach(platform):
    smol, models = platform.deployment, platform.models
    pods = uids(smol.engine_pods())
    with steady_load(smol, "ping", clients=1, pause=0.3, max_tokens=1) as checks:
        # Two odd requests prove nothing, unless each check that ends beside them is counted as another.
        for prompt in (*models.prompts[:3], *models.unfamiliar_prompts[:2], *models.prompts[:3]):
            smol.chat(prompt, max_tokens=models.reply_tokens)
            time.sleep(6)
    print(f"{len(checks.answered)} one-token requests were answered")
    assert (len(checks.answered) > 60, checks.failures) == (True, [])
    assert smol.status["acceptance"]["source"] == "Traffic"
    assert [event["reason"] for event in smol.events() if event["type"] == "Warning"] == []
    assert uids(smol.engine_pods()) == pods


def test_an_engine_that_is_stopped_with_a_request_in_flight_is_replaced(platform):
    smol = platform.deployment
    revision, pods = smol.status["servingRevision"], uids(smol.engine_pods())
    (core,) = (pid for pid in descendants(os.getpid()) if "VLLM::EngineCor" in Path(f"/proc/{pid}/comm").read_text())

    with open_chat(smol.endpoints()[0], "Tell me a story.", stream=True, max_tokens=200, ignore_eos=True) as reply:
        assert all(reply.readline() for _ in range(8))
        os.kill(core, signal.SIGSTOP)
        stopped_at = time.monotonic()
        assert "no progress" in smol.wait_for("Degraded", "EngineHung")
        print(f"EngineHung after {time.monotonic() - stopped_at:.0f} s")

    eventually(lambda: uids(smol.engine_pods()).isdisjoint(pods) and smol.endpoints(), timeout=600)
    print(f"A new pod answers after {time.monotonic() - stopped_at:.0f} s")
    assert smol.chat(platform.models.prompts[0])["choices"]
    smol.wait_for("Degraded", value="False")
    assert smol.wait_for_outcome("Serving")["servingRevision"] == revision
