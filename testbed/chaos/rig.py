"""One chaos test's setup: a namespace, the scenario that runs in it, and the operators under test."""

import contextlib
import os

from testbed.chaos.recorder import Recorder
from testbed.chaos.replica import Replica
from testbed.chaos.story import API_KEY, HUB_TOKEN, Story

SEED = int(os.environ.get("DFLASH_SEED", "0"))


class Rig:
    def __init__(self, bench, cleanup, story):
        self.bench, self.cluster, self.story = bench, bench.cluster, story(bench)
        self.resource = self.story.resource
        self.recorder = cleanup.enter_context(contextlib.closing(Recorder(bench.cluster, bench.namespace)))
        self.pods_are_lost = self.store_is_lost = False  # For a test that takes them away itself.
        self.expected = []  # The violations that a test commits itself.
        self.replicas, self._cleanup = [], cleanup

    def start_operator(self, *options):
        settings, seed = self.bench.operator.settings, SEED + len(self.replicas)
        self.replicas.append(
            Replica(self.cluster, settings, f"--namespace={self.bench.namespace}", *options, seed=seed)
        )
        return self._cleanup.enter_context(self.replicas[-1])

    def logs(self):
        return "".join(replica.log() for replica in self.replicas)

    def violations(self):
        secrets = [HUB_TOKEN, API_KEY, *(replica.token for replica in self.replicas)]
        crashes = ["the operator logged a traceback"] if "Traceback" in self.logs() else []
        losses = {"pods_are_lost": self.pods_are_lost, "store_is_lost": self.store_is_lost}
        return crashes + self.recorder.violations(secrets, self.logs(), **losses)


@contextlib.contextmanager
def rigged(benches, story=Story):
    """Yield a Rig, and check the invariants when the block ends."""
    with benches() as bench, contextlib.ExitStack() as cleanup:
        rig = Rig(bench, cleanup, story)
        try:
            yield rig
        finally:
            print(rig.logs())
        assert (found := rig.violations()) == rig.expected, found
