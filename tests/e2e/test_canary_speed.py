"""The speed that the canary reads from an engine's metrics is what a client sees, with speculation and without."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dflash_operator.engines.base import Launch
from dflash_operator.engines.vllm import Vllm
from dflash_operator.guard.canary.work import Interval
from dflash_operator.probe.scrape import parse_metrics
from testbed.harness.platform import ROOT
from testbed.real_engine.install import CPU_ARGUMENTS, MAX_MODEL_LEN, MAX_NUM_SEQS, ensure_vllm
from testbed.real_engine.models import ensure_models
from testbed.real_engine.running import running_engine

pytestmark = pytest.mark.lengthy
TOKENS = 40


@pytest.fixture(scope="module", params=["stand-in", "real", "real-plain"])
def engine(request, tmp_path_factory):
    models, home = ensure_models(), tmp_path_factory.mktemp("home")
    if request.param == "stand-in":
        command = [sys.executable, "-m", "testbed.standins.engine"]
        environment = {"PYTHONPATH": str(ROOT), "STANDIN_STEP_SECONDS": "0.05"}
    else:
        command, environment = [ensure_vllm().executable], ensure_vllm().environment
    drafter = {"method": "dflash", "drafter_path": str(models.drafter), "num_speculative_tokens": 7}
    limits = {"max_model_len": MAX_MODEL_LEN, "max_num_seqs": MAX_NUM_SEQS, "extra_args": CPU_ARGUMENTS}
    launch = Launch(str(models.target), ("m",), 8000, 1, 0, **limits, **({} if "plain" in request.param else drafter))
    environment = os.environ | environment | Vllm().environment() | {"HOME": str(home)}
    with running_engine([*command, "serve", *Vllm().arguments(launch)], environment, home / "engine.log") as running:
        yield running


def times_of_passes(engine, prompt):
    body = {"messages": [{"role": "user", "content": prompt}], "temperature": 0, "max_tokens": TOKENS}
    body |= {"ignore_eos": True, "stream": True, "return_token_ids": True}
    with engine.open("/v1/chat/completions", body) as reply:
        return [time.monotonic() for line in reply if b'"token_ids":' in line and b'"role"' not in line]


@pytest.mark.parametrize("clients", [1, 2])
def test_the_metrics_give_a_streams_speed_and_steps(engine, clients):
    def sample():
        return parse_metrics(engine.call("/metrics")[1].encode(), Vllm.counters)

    before, start = sample(), time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        replies = list(pool.map(lambda prompt: times_of_passes(engine, prompt), ensure_models().prompts[:4]))
    interval = Interval.between(before, sample(), time.monotonic() - start)
    seconds, passes = sum(times[-1] - times[0] for times in replies), sum(len(times) - 1 for times in replies)
    print(f"metrics: {interval}\nclients: {passes} passes in {seconds:.3f} s")

    assert (interval.answered, interval.timed_tokens) == (4, 4 * (TOKENS - 1))
    assert interval.passes == pytest.approx(passes, rel=0.05)
    assert interval.decode_seconds == pytest.approx(seconds, rel=0.1)
