"""Reading a metrics page, from servers on loopback that misbehave in every way."""

import asyncio
import contextlib
import socket

import aiohttp
import pytest
from prometheus_client import CollectorRegistry, Counter, generate_latest

from dflash_operator.engines.vllm import Vllm
from dflash_operator.guard.counters import Activity, Counters, FailedScrape, Sample
from dflash_operator.probe.scrape import parse_metrics, scrape

PAGE = b"""\
# HELP vllm:spec_decode_num_drafts_total Drafts.
# TYPE vllm:spec_decode_num_drafts_total counter
vllm:spec_decode_num_drafts_total{engine="0",model_name="a b}"} 60.0
vllm:spec_decode_num_drafts_total{engine="1",model_name="a b}"} 40.0
vllm:spec_decode_num_drafts_created{engine="0",model_name="a b}"} 1.7e+09
vllm:spec_decode_num_draft_tokens_total{engine="0"} 2e+02
vllm:spec_decode_num_accepted_tokens_total{engine="0"} 120.0
vllm:spec_decode_num_accepted_tokens_per_pos_total{engine="0",position="1"} 50.0
vllm:spec_decode_num_accepted_tokens_per_pos_total{engine="0",position="0"} 30.0
vllm:spec_decode_num_accepted_tokens_per_pos_total{engine="1",position="0"} 40.0
vllm:request_success_total{finished_reason="stop"} 3.0
vllm:request_success_total{finished_reason="length"} 2.0
vllm:kv_cache_usage_perc NaN
process_start_time_seconds 1.5e+09
"""
SAMPLE = Sample(Counters(5, 100, 200, 120, (70, 50)), process_started=1.5e9)


def answer(body, status="200 OK", header="", length=None):
    async def reply(writer):
        writer.write(f"HTTP/1.1 {status}\r\n{header}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)

    return reply


async def scrape_url(url, timeout):
    async with aiohttp.ClientSession() as session:
        return await scrape(session, url, Vllm.counters, timeout)


def scraped(reply, timeout=30):
    async def handle(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.CancelledError):
            await reader.readuntil(b"\r\n\r\n")
            await reply(writer)
            await writer.drain()

    async def run():
        server = await asyncio.start_server(handle, "127.0.0.1", 0)
        with contextlib.closing(server):
            return await scrape_url(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", timeout)

    return asyncio.run(run())


@pytest.mark.parametrize("page", [PAGE, PAGE.replace(b"\n", b"\r\n"), PAGE.rstrip(), b"\xff\x00 junk\n" + PAGE])
def test_counters_are_summed_over_engines_and_reasons(page):
    assert scraped(answer(page)) == SAMPLE


def test_an_engine_without_speculation_says_so():
    assert scraped(answer(b"vllm:request_success_total 7\n")) == Sample(Counters(7), speculating=False)


@pytest.mark.parametrize(
    "page",
    [PAGE.replace(b" 120.0", b" 119.0"), PAGE.replace(b" 50.0", b" 49.0"), PAGE.replace(b"1.5e+09", b"1.6e+09")],
    ids=["a total goes back", "a position goes back", "a new process"],
)
def test_a_page_of_another_life_has_no_difference(page):
    assert scraped(answer(page)).since(SAMPLE) is None


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (b"", "has no vllm:request_success_total"),
        (b"<html>It works!</html>", "has no vllm:request_success_total"),
        (bytes(range(256)), "has no vllm:request_success_total"),
        (PAGE.replace(b"120.0", b"NaN"), "is nan"),
        (PAGE.replace(b"120.0", b"+Inf"), "is inf"),
        (PAGE.replace(b"120.0", b"-1"), "is -1"),
        (PAGE.replace(b"120.0", b"1e308"), "is 1e+308"),
        (PAGE.replace(b"120.0", b"many"), "malformed"),
        (PAGE.replace(b"120.0", b"9" * 400), "malformed"),
        (PAGE.replace(b'"1"} 50', b'"one"} 50'), "malformed"),
        (PAGE.replace(b',position="1"', b""), "malformed"),
        (PAGE.replace(b'"stop"}', b'"\xff"}'), "malformed"),
        (PAGE + b'vllm:request_success_total{finished_reason="ab', "malformed"),
        (b"vllm:request_success_total 1\n" * 10_001, "over 10000 series"),
        (b"#" * (8 * 2**20 + 1), "over 8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_page_that_makes_no_sense_is_a_failed_scrape(page, cause):
    assert cause in scraped(answer(page)).cause


async def hang(writer):
    await asyncio.sleep(30)


async def drip(writer):
    await answer(b"", length=3000)(writer)
    for _ in range(3000):
        writer.write(b"#")
        await writer.drain()
        await asyncio.sleep(0.01)


async def speak_another_protocol(writer):
    writer.write(b"\x16\x03\x01 hello\r\n\r\n")


@pytest.mark.parametrize("reply", [hang, drip])
def test_a_slow_server_is_given_up_on(reply):
    assert scraped(reply, timeout=0.2) == FailedScrape("it did not answer within 0.2 s")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (answer(PAGE, "503 Unavailable"), "it answered HTTP 503"),
        (answer(b"", "302 Found", "Location: /elsewhere\r\n"), "it answered HTTP 302"),
        (answer(PAGE, length=len(PAGE) + 1), "the connection broke"),
        (answer(PAGE, header="Content-Encoding: gzip\r\n"), "the connection broke"),
        (speak_another_protocol, "the connection broke"),
    ],
)
def test_a_bad_answer_is_a_failed_scrape(reply, cause):
    assert cause in scraped(reply).cause


def test_a_closed_port_is_a_failed_scrape():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        result = asyncio.run(scrape_url(f"http://127.0.0.1:{held.getsockname()[1]}", 30))

    assert result == FailedScrape("cannot connect (Connection refused)")


@pytest.mark.parametrize("name", ['a "quoted", name', "back\\slash\\", 'x",position="9', "two\nlines", "模型 {}"])
def test_labels_are_read_as_prometheus_client_writes_them(name):
    registry = CollectorRegistry()
    Counter("vllm:request_success", "", ["model_name"], registry=registry).labels(name).inc(3)
    accepted = Counter("vllm:spec_decode_num_accepted_tokens_per_pos", "", ["position", "z"], registry=registry)
    accepted.labels("0", name).inc(7)
    assert scraped(answer(generate_latest(registry))).counters == Counters(3, accepted_by_position=(7,))


def test_a_timestamp_is_no_part_of_the_value():
    assert scraped(answer(b"vllm:request_success_total{} 7 1700000000000\n")).counters == Counters(7)


def test_long_lines_are_refused_before_they_are_parsed():
    page = b"vllm:request_success_total{%s} 1\n" % (b'a="",' * 2**20)
    assert "over 1 MiB of counters" in scraped(answer(page)).cause


def test_each_data_parallel_engine_is_also_read_by_itself():
    lines = {
        "request_success_total": (3, 4),
        "spec_decode_num_drafts_total": (10, 20),
        "spec_decode_num_draft_tokens_total": (70, 140),
        "spec_decode_num_accepted_tokens_total": (30, 1),
        "num_requests_running": (1, 2),
        "generation_tokens_total": (43, "NaN"),
    }
    page = "".join(f'vllm:{name}{{engine="{n}"}} {values[n]}\n' for name, values in lines.items() for n in (0, 1))
    sample = parse_metrics(page.encode(), Vllm.counters)

    assert (sample.counters, sample.activity) == (Counters(7, 30, 210, 31), Activity(running=3, generated=43))
    assert {label: (each.counters, each.activity) for label, each in sample.engines.items()} == {
        "0": (Counters(3, 10, 70, 30), Activity(running=1, generated=43)),
        "1": (Counters(4, 20, 140, 1), Activity(running=2)),
    }
