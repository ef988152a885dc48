"""A resource that people steer, through both gates and with each kind of request."""

import contextlib

from testbed.chaos.story import API_KEY, Story
from testbed.harness.bench import SECOND, uids
from testbed.harness.steering import ask, wait_for_restart
from testbed.local_cluster.polling import eventually

_CANARY = {"canary": {"duration": "1h"}}
_MANUAL = {"approval": "Manual"}


class SteeredStory(Story):
    acts = ("first_deployment", "both_gates", "restart", "rollback", "failed_canary", "abort", "approval_with_no_room")

    def both_gates(self):
        self.apply(drafter=SECOND, rollout=_MANUAL | _CANARY)
        self._reach_gate("AwaitingApproval", endpoints=1)
        ask(self.resource, "promote")
        self._reach_gate("Canary", endpoints=2)
        ask(self.resource, "promote")
        return "Serving"

    def restart(self):
        old = uids(self.resource.engine_pods())
        ask(self.resource, "restart")
        wait_for_restart(self.resource)
        eventually(lambda: old.isdisjoint(uids(self.resource.engine_pods())), self.resource.timeout)
        return "Serving"

    def rollback(self):
        ask(self.resource, "rollback")
        return "RolledBack"

    def failed_canary(self):
        stable = self.resource.endpoints()
        self.apply(speculation={"numSpeculativeTokens": 5}, rollout=_CANARY)
        (canary,) = set(self._reach_gate("Canary", endpoints=2)) - set(stable)
        with contextlib.suppress(OSError):
            self.resource.chat("Please crash", canary, API_KEY)
        return "RolledBack"

    def abort(self):
        self.apply(speculation={"numSpeculativeTokens": 4}, rollout=_CANARY)
        self._reach_gate("Canary", endpoints=2)
        ask(self.resource, "abort")
        return "RolledBack"

    def approval_with_no_room(self):
        self.bench.start_other_workload("takes-the-spare-gpus")
        stable = self.resource.endpoints()
        self.apply(speculation={"numSpeculativeTokens": 3}, rollout=_MANUAL)
        assert self._reach_gate("AwaitingApproval", endpoints=1) == stable
        ask(self.resource, "promote")
        return "Serving"

    def end_state(self):
        history = self.resource.status["history"]
        answers = [[(each["request"], each["accepted"]) for each in entry.get("requests", ())] for entry in history]
        events = [each["reason"] for each in self.resource.events() if each["reason"].endswith("Accepted")]
        state = super().end_state()
        # An operator that is down for most of a restart never shows it, and so does not report Serving again.
        outcomes = list(dict.fromkeys(state["outcomes reported"]))
        return state | {"answers": answers, "requests reported": set(events), "outcomes reported": outcomes}

    def _reach_gate(self, phase, endpoints):
        self.resource.wait(lambda status: (status["phase"], status["readyReplicas"]) == (phase, endpoints))
        return self.resource.endpoints()
