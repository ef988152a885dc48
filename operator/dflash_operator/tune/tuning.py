"""One search from start to end: an engine start for each count that it asks for."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp

from dflash_operator.engines.base import Launch
from dflash_operator.models.faults import FaultError
from dflash_operator.tune.load import Load
from dflash_operator.tune.local_engine import LocalEngine, RunFailed
from dflash_operator.tune.search import CountSearch, Run


@dataclass(frozen=True)
class Tuning:
    engine: LocalEngine
    launch_at: Callable[[int], Launch]
    load: Load
    say: Callable[[str], None]

    def run(self, most: int, *, sweep: bool = False) -> CountSearch:
        search = CountSearch(most)
        while (tokens := next(iter(search.untried), None) if sweep else search.next_count()) is not None:
            what = spell_count(tokens)
            self.say(f"start {search.starts + 1}: {what}")
            try:
                search.runs[tokens] = run = asyncio.run(self._measure(tokens))
            except RunFailed as failure:
                if not tokens:
                    raise FaultError("EngineFailed", f"even with {what}, {failure}") from failure
                search.failures[tokens] = str(failure)
                self.say(f"  failed: {failure}")
            else:
                self.say(f"  {run.speed:.1f} tokens/s" + (f", length {run.length:.2f}" if tokens else ""))
        if len(search.runs) == 1:
            fewest = min(search.failures)
            message = f"the engine runs only without speculation. With {spell_count(fewest)}, {search.failures[fewest]}"
            raise FaultError("SpeculationFailed", message)
        return search

    async def _measure(self, tokens: int) -> Run:
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
            self.engine.serving(session, self.launch_at(tokens)) as url,
        ):
            return await self.load.measure(session, url, self.engine.kind.counters)


def spell_count(tokens: int) -> str:
    return f"{tokens} speculative token{'s' * (tokens != 1)}" if tokens else "no speculation"
