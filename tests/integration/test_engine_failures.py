"""Engines that crash, hang, stop drafting or are edited after they have entered service."""

import contextlib
import http.client
import json

import pytest

from testbed.harness.bench import spec, uids
from testbed.harness.platform import SGLANG_IMAGE
from testbed.harness.traffic import steady_load
from testbed.local_cluster.polling import eventually


@pytest.fixture
def served(qwen):
    qwen.apply(spec())
    qwen.wait_for_phase("Serving")
    qwen.wait_for("Guarded", "Scraping")
    return qwen


def start_chat(url, prompt):
    """Send a request, and do not wait for its reply."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", "/v1/chat/completions", json.dumps({"messages": [{"content": prompt}]}))
    return connection


def stall_of(status):
    return status["conditions"]["Stalled"]["reason"], status["conditions"]["Stalled"]["message"]


def test_the_third_crash_in_a_row_starts_the_rollback(served):
    with steady_load(served, "Please crash", clients=1, pause=0.5):
        status = served.wait_for_phase("RolledBack")
    reason, message = stall_of(status)
    assert (status["method"], reason) == ("none", "EngineCrashed")
    assert "after 3 crashes in a row" in message


def test_an_engine_that_stops_drafting_is_rolled_back(served):
    with steady_load(served, "Please stop drafting"):
        status = served.wait_for_phase("RolledBack")
    assert (status["method"], stall_of(status)[0]) == ("none", "NotSpeculating")


@pytest.mark.lengthy
def test_an_engine_that_hangs_is_restarted_once_and_then_rolled_back(served):
    served.timeout = 200
    for _ in range(2):
        pods = uids(served.engine_pods())
        with contextlib.closing(start_chat(served.endpoints()[0], "Please hang")):
            eventually(lambda pods=pods: uids(served.engine_pods()).isdisjoint(pods) and served.endpoints(), 300)
    status = served.wait_for_phase("RolledBack")
    reason, message = stall_of(status)
    assert (status["method"], reason) == ("none", "EngineHung")
    assert "replaced one that had failed" in message


def test_a_pod_whose_image_was_edited_is_replaced(served):
    (pod,), revision = served.engine_pods(), served.status["servingRevision"]
    change = {"spec": {"containers": [{"name": "engine", "image": SGLANG_IMAGE}]}}
    served.kubectl("patch", "pod", pod["metadata"]["name"], "-p", json.dumps(change))

    eventually(lambda: uids(served.engine_pods()).isdisjoint(uids([pod])) and served.endpoints())
    assert served.engine_pods()[0]["spec"]["containers"][0]["image"] == pod["spec"]["containers"][0]["image"]
    assert served.wait_for_phase("Serving")["servingRevision"] == revision
    assert "PodEdited" in [event["reason"] for event in served.events()]
