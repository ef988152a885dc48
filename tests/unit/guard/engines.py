"""Engines that are only counters, and a watch over them with a clock of its own."""

from dflash_operator.guard.counters import Counters, Sample
from dflash_operator.guard.floors import floors_of
from dflash_operator.guard.watch import Watch

SOUND, SAGGED, COLLAPSED = 3.5, 1.9, 1.16


class Engine:
    def __init__(self, started=None):
        self.counters, self.started = Counters(), started

    def draft(self, drafts, length, finished=0):
        self.counters += Counters(finished, drafts, 15 * drafts, drafts * (length - 1))

    def serve(self, requests, length):
        self.draft(100 * requests, length, finished=requests)

    @property
    def sample(self):
        return Sample(self.counters, process_started=self.started)


class Fleet:
    def __init__(self, *names, length=2.5, rate=None, interval=5):
        self.watch = Watch(floors_of(length, rate))
        self.engines = {name: Engine() for name in names or ["a"]}
        self.now, self.interval, self.breaches = 0, interval, []
        self.scrape()

    @property
    def reading(self):
        return self.watch.reading

    def scrape(self, **instead):
        self.now += self.interval
        scrapes = {name: engine.sample for name, engine in self.engines.items()} | instead
        if breach := self.watch.record(scrapes, self.now):
            self.breaches.append(breach)

    def serve(self, rounds, requests=1, **lengths):
        for _ in range(rounds):
            for name, length in lengths.items():
                self.engines[name].serve(requests, length)
            self.scrape()

    def replace(self, old, new):
        del self.engines[old]
        self.engines[new] = Engine()
        self.scrape()
