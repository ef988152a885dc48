"""`python -m benchmarks.fleet.engines PORT ADDRESS...` is the /metrics of many engines, each on its own address.

A GET of /traffic starts requests on all of them, /collapse ruins one's acceptance, and /scraped says how many were
scraped since it was last asked to /forget.
"""

import asyncio
import functools
import math
import random
import resource
import sys
import time

PAGE_BYTES = 54_000
REQUESTS_A_MINUTE = 120
SPECULATIVE_TOKENS = 15
SOUND, COLLAPSED = 0.72, 0.14
"""The chance that a token is accepted if all before it were, for lengths of 3.5 and 1.16."""

_DRAFTS_A_REQUEST = 70
_BUCKET = 'vllm:histogram_{}_bucket{{engine="0",le="{}.0",model_name="target"}} 1234.0\n'


class Engine:
    def __init__(self, seed: int) -> None:
        self.chance, self.scraped = SOUND, False
        self._random, self._due = random.Random(seed), math.inf
        self._requests, self._accepted = 0, [0] * SPECULATIVE_TOKENS

    def start_traffic(self) -> None:
        self._due = time.monotonic()

    def catch_up(self) -> None:
        while self._due < time.monotonic():
            self._due += self._random.expovariate(REQUESTS_A_MINUTE / 60)
            self._requests += 1
            chance = self.chance * self._random.uniform(0.9, 1.1)
            self._accepted = [n + round(_DRAFTS_A_REQUEST * chance**at) for at, n in enumerate(self._accepted, 1)]

    def page(self) -> bytes:
        self.catch_up()
        self.scraped, drafts = True, self._requests * _DRAFTS_A_REQUEST
        ends = {"stop": self._requests, "length": 0, "abort": 0, "error": 0, "repetition": 0}
        series = [
            ("spec_decode_num_drafts", "", drafts),
            ("spec_decode_num_draft_tokens", "", drafts * SPECULATIVE_TOKENS),
            ("spec_decode_num_accepted_tokens", "", sum(self._accepted)),
            *(
                ("spec_decode_num_accepted_tokens_per_pos", f',position="{at}"', n)
                for at, n in enumerate(self._accepted)
            ),
            *(("request_success", f',finished_reason="{reason}"', count) for reason, count in ends.items()),
        ]
        lines = (f'vllm:{name}_total{{engine="0",model_name="target"{label}}} {n}.0\n' for name, label, n in series)
        counters = "".join(lines).encode() + b"process_start_time_seconds 1.7e+09\n"
        return _histograms(PAGE_BYTES - len(counters)) + counters


@functools.cache
def _histograms(size: int) -> bytes:
    """Return about `size` bytes of histogram lines, which make up most of vLLM's metrics page."""
    lines = "".join(_BUCKET.format(*divmod(number, 20)) for number in range(size // 60)).encode()
    return lines[: lines.index(b"\n", size) + 1]


async def _answer(
    engine: Engine, fleet: list[Engine], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
        body = engine.page() if path == "/metrics" else str(_obey(path, engine, fleet)).encode()
        # vLLM closes a connection that idles for 5 s, so a scrape may have to open a new one. Here each must.
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        await writer.drain()
    except (asyncio.IncompleteReadError, ConnectionError):
        return
    finally:
        writer.close()


def _obey(order: str, engine: Engine, fleet: list[Engine]) -> int:
    if order == "/collapse":
        engine.catch_up()
        engine.chance = COLLAPSED
    for each in fleet:
        if order == "/traffic":
            each.start_traffic()
        each.scraped &= order != "/forget"
    return sum(each.scraped for each in fleet)


async def _serve(port: int, addresses: list[str]) -> None:
    fleet = [Engine(seed) for seed in range(len(addresses))]
    for engine, address in zip(fleet, addresses, strict=True):
        await asyncio.start_server(functools.partial(_answer, engine, fleet), address, port)
    print("listening", file=sys.stderr, flush=True)
    await asyncio.Future()


if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(_serve(int(sys.argv[1]), sys.argv[2:]))
