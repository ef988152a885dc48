"""What a monitor reads of a pod, and of its /metrics."""

import asyncio

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from dflash_operator.api.monitor import MonitorSpec
from dflash_operator.controller.monitors.pods import list_pods, selected_pod
from dflash_operator.guard.counters import FailedScrape
from dflash_operator.monitor.pods import MOST_PODS
from dflash_operator.probe.pages import OtherPage
from dflash_operator.probe.scrape import scrape_any
from tests.invalid_monitors import SELECTOR

LWS = "leaderworkerset.sigs.k8s.io"
CONTAINERS = [
    {"name": "proxy", "ports": [{"name": "dns", "containerPort": 8053, "protocol": "UDP"}]},
    {"name": "vllm", "ports": [{"name": "http", "containerPort": 8080}], "readinessProbe": {}},
]


def pod(labels=None, owner=None, status=None, **spec):
    metadata = {"name": "a", "uid": "0123456789", "creationTimestamp": "2026-01-01T00:00:00Z", "labels": labels or {}}
    if owner:
        kind, name = owner.split("/")
        metadata["ownerReferences"] = [{"kind": kind, "name": name, "uid": "abcdefghij", "controller": True}]
    return {
        "metadata": metadata,
        "spec": {"containers": CONTAINERS} | spec,
        "status": {"podIP": "127.0.0.2"} | (status or {}),
    }


@pytest.mark.parametrize(
    ("labels", "owner", "template", "workload"),
    [
        ({"pod-template-hash": "5d8"}, "ReplicaSet/qwen-5d8", "5d8", "Deployment/qwen"),
        ({"rollouts-pod-template-hash": "5d8"}, "ReplicaSet/qwen-5d8", "5d8", "Rollout/qwen"),
        ({"controller-revision-hash": "qwen-5d8"}, "StatefulSet/qwen", "qwen-5d8", "StatefulSet/qwen"),
        (
            {"controller-revision-hash": "qwen-0-9", f"{LWS}/name": "qwen", f"{LWS}/template-revision-hash": "5d8"},
            *("StatefulSet/qwen-0", "5d8", "LeaderWorkerSet/qwen"),
        ),
        (
            {"pod-template-hash": "5d8", "serving.knative.dev/service": "qwen-predictor"},
            *("ReplicaSet/qwen-predictor-00002-deployment-5d8", "5d8", "Service/qwen-predictor"),
        ),
        ({}, "RayCluster/qwen", "abcdefgh", "RayCluster/qwen"),
        ({}, None, "01234567", "Pod/a"),
    ],
)
def test_the_template_and_the_workload(labels, owner, template, workload):
    found = selected_pod(pod(labels, owner), 8000)
    assert (found.template, found.workload) == (template, workload)


@pytest.mark.parametrize(
    ("body", "port", "url"),
    [
        (pod(), "http", "http://127.0.0.2:8080"),
        (pod(), 8000, "http://127.0.0.2:8000"),
        (pod(), "metrics", None),
        (pod(), "dns", None),
        (pod(status={"podIP": "::1"}), 8080, "http://[::1]:8080"),
        (pod(status={"podIP": None}), 8080, None),
        (pod(hostNetwork=True), 8080, "http://127.0.0.2:8080"),
        (pod(hostNetwork=True), 9100, None),
    ],
)
def test_the_address(body, port, url):
    assert selected_pod(body, port).url == url


@pytest.mark.parametrize(
    ("container", "restarts", "ended", "crash"),
    [
        ("vllm", 3, {"reason": "OOMKilled"}, "ran out of memory"),
        ("vllm", 2, {}, None),
        ("proxy", 9, {}, None),
        ("vllm", 9, {"reason": "StartError"}, None),
        ("vllm", 9, {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-02T00:00:00Z"}, None),
    ],
)
def test_only_the_engines_repeated_early_exits_are_a_crash_loop(container, restarts, ended, crash):
    status = {"name": container, "restartCount": restarts, "lastState": {"terminated": {"exitCode": 1} | ended}}
    assert selected_pod(pod(status={"containerStatuses": [status]}), "http").crash == crash


def test_a_list_leaves_out_terminating_pods_and_stops_at_the_limit():
    leaving, asked = pod(), []
    leaving["metadata"] |= {"name": "leaving", "deletionTimestamp": "2026-01-01T00:00:00Z"}

    class Many:
        async def pages(self, kind, namespace, query):
            for _ in range(100):
                asked.append((namespace, query["labelSelector"]))
                yield {"items": [leaving, *[pod()] * (query["limit"] - 1)]}

    listing = asyncio.run(list_pods(Many(), "ml", MonitorSpec.model_validate(SELECTOR)))
    assert ([each.name for each in listing.pods], listing.is_cut_short) == (["a"] * MOST_PODS, True)
    assert asked == [("ml", "app=my-vllm")] * 5


def scraped(**reply):
    """Return what a scrape makes of this reply, and all the requests that it sent."""
    requests = []

    async def answer(request):
        requests.append(f"{request.method} {request.path}")
        return web.Response(**reply)

    async def run():
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", answer)
        async with TestServer(app, host="127.0.0.1") as server, aiohttp.ClientSession() as session:
            return await scrape_any(session, f"http://127.0.0.1:{server.port}", 10)

    return asyncio.run(run()), requests


@pytest.mark.parametrize(
    ("text", "engine"),
    [
        ('vllm:request_success_total{engine="0"} 3.0\n', "vllm"),
        ("# An engine that has had no request yet\nsglang:max_total_num_tokens 9.0\n", "sglang"),
    ],
)
def test_the_engine_is_told_by_its_metrics(text, engine):
    page, requests = scraped(text=text)
    assert (page.engine, requests) == (engine, ["GET /metrics"])


@pytest.mark.parametrize("reply", [{"text": 'vllm:num_requests_running{server="a"} 1.0\n'}, {"status": 404}])
def test_a_router_is_no_engine_even_with_an_engines_prefix(reply):
    assert isinstance(scraped(**reply)[0], OtherPage)


def test_a_redirect_is_not_followed():
    assert scraped(status=307, headers={"Location": "/other"}) == (
        FailedScrape("it answered HTTP 307"),
        ["GET /metrics"],
    )
