"""The manual's commands for `dflashctl replay`, run as written against a real Prometheus."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from dflash_operator.engines.registry import ENGINES
from testbed.harness.prometheus import install_prometheus
from testbed.local_cluster.loopback import reserve_port
from testbed.local_cluster.polling import eventually

ROOT = Path(__file__).parents[2]
MODEL = "Qwen/Qwen3.6-27B"
ADDRESS_IN_THE_MANUAL = "http://localhost:9090"
SOUND_ROUNDS, COLLAPSED_ROUNDS = 6, 10

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def answers(url):
    with contextlib.suppress(OSError), direct.open(url, timeout=30):
        return True
    return False


@contextlib.contextmanager
def server(command, health_path):
    """Run `command(port)`, and yield its address once it answers."""
    port, reservation = reserve_port()
    with reservation, subprocess.Popen(list(map(str, command(port))), cwd=ROOT) as process:
        try:
            eventually(lambda: answers(f"http://127.0.0.1:{port}{health_path}"))
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def engine(folder):
    (folder / "config.json").write_text("{}")
    command = [sys.executable, "-m", "testbed.standins.engine", "serve", folder, "--served-model-name", MODEL]
    speculation = json.dumps({"method": "ngram", "num_speculative_tokens": 7})
    return server(lambda port: [*command, "--speculative-config", speculation, "--port", port], "/health")


def prometheus(folder, targets):
    job = {"job_name": "engines", "scrape_interval": "100ms", "static_configs": [{"targets": targets}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    command = [install_prometheus(), f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    return server(lambda port: [*command, f"--web.listen-address=127.0.0.1:{port}"], "/-/ready")


def ask(address, path, **parameters):
    with direct.open(f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}", timeout=30) as reply:
        return reply.read()


def wait_until_recorded(address, requests):
    query = f"count(sum by (instance) (vllm:request_success_total) == {requests}) == 2"
    eventually(lambda: json.loads(ask(address, "query", query=query))["data"]["result"])


def complete(address, prompt):
    body = json.dumps({"model": MODEL, "prompt": prompt, "max_tokens": 64}).encode()
    request = urllib.request.Request(f"http://{address}/v1/completions", body, {"Content-Type": "application/json"})
    direct.open(request, timeout=30).close()


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Prometheus's address, and when its two engines started, collapsed and were last recorded."""
    folder = tmp_path_factory.mktemp("prometheus")
    with engine(folder) as first, engine(folder) as second, prometheus(folder, [first, second]) as address:
        wait_until_recorded(address, 0)
        moments, sent = [time.time()], 0
        for prompt in ["familiar"] * SOUND_ROUNDS + ["unfamiliar"] * COLLAPSED_ROUNDS:
            complete(first, prompt)
            complete(second, prompt)
            wait_until_recorded(address, sent := sent + 1)
            moments.append(time.time())
        yield address, moments[0], moments[SOUND_ROUNDS], moments[-1]


@pytest.fixture
def commands():
    page = (ROOT / "docs/how-to/thresholds.md").read_text()
    return re.search(r"```sh\n(curl .*?)\n```", page, re.DOTALL)[1]


def shell(commands, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}
    return subprocess.run(["sh", "-c", commands], cwd=folder, env=environment, capture_output=True, text=True)


def assert_finds_the_collapse(result, collapsed, ended):
    assert result.returncode == 1, result.stderr
    report = json.loads(result.stdout)
    assert (len(report["pods"]), report["badPods"]) == (2, [])
    assert report["overall"]["requests"] == 2 * (SOUND_ROUNDS + COLLAPSED_ROUNDS)
    assert collapsed < report["breaches"][0]["time"] < ended
    assert report["breaches"][0]["reason"] == "LowAcceptanceLength"


def test_the_manuals_commands_find_a_collapse(history, commands, tmp_path):
    address, _, collapsed, ended = history
    assert ADDRESS_IN_THE_MANUAL in commands

    result = shell(commands.replace(ADDRESS_IN_THE_MANUAL, f"http://{address}") + " -o json", tmp_path)

    assert_finds_the_collapse(result, collapsed, ended)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_manual_names_every_metric_that_the_guard_reads(engine):
    page, counters = (ROOT / "docs/how-to/thresholds.md").read_text(), ENGINES[engine].counters
    pattern = re.search(rf'["`]({engine}:\(.*?)["`]', page)[1]
    names = {counters.requests, counters.drafts, counters.draft_tokens, counters.accepted_tokens}
    assert [name for name in names | {each.name for each in counters.activity} if not re.fullmatch(pattern, name)] == []


def test_its_selector_works_as_a_range_query_with_a_short_step(history, commands, tmp_path):
    address, started, collapsed, ended = history
    selector = re.search(r"query=(\{.*\})\[", commands, re.DOTALL)[1]
    reply = ask(address, "query_range", query=selector, start=started, end=ended + 0.1, step=0.03)
    (tmp_path / "history.json").write_bytes(reply)

    assert_finds_the_collapse(shell("dflashctl replay - -o json < history.json", tmp_path), collapsed, ended)
