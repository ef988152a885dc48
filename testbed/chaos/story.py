"""One resource's life in five acts, and the state that each act ends in."""

import contextlib
import re
import time
from collections import Counter

from dflash_operator.api import names
from testbed.harness.bench import GUESSED, SECOND, is_serving, is_stopping, revision_of, spec
from testbed.local_cluster.api import ApiError
from testbed.local_cluster.polling import eventually

ACTS = ("first_deployment", "surge", "replace", "rollback_by_the_guard", "rollback_by_the_trial")
HUB_TOKEN, API_KEY = "hf_" + "t" * 30, "key-" + "k" * 30

_TIMEOUT = 240
_QUIET_SECONDS = 1
_TIDYING_SECONDS = 30
# Their messages begin with the revision.
_OUTCOMES = ("Serving", "RolledBack")


class Story:
    def __init__(self, bench, name="qwen"):
        self.bench, self.resource = bench, bench.deployment(name)
        self.resource.timeout = _TIMEOUT
        bench.add_node("gpu-1", gpus=4)
        bench.create("secrets", "keys", stringData={"hub": HUB_TOKEN, "api": API_KEY})

    def apply(self, **changes):
        keys = {"engine": {"apiKeySecretRef": {"name": "keys", "key": "api"}}, "trial": {"baseline": "Auto"}}
        self.resource.apply(spec(hfTokenSecretRef={"name": "keys", "key": "hub"}, **keys | changes))

    def first_deployment(self):
        self.apply()
        return "Serving"

    def surge(self):
        self.apply(drafter=SECOND)
        return "Serving"

    def replace(self):
        self.bench.start_other_workload("takes-the-spare-gpus")
        self.apply(speculation={"numSpeculativeTokens": 5})
        return "Serving"

    def rollback_by_the_guard(self):
        """Send hard traffic until the guard acts. It goes to the serving pod only, so its replacement gets none."""
        (url,), revision = self.resource.endpoints(), self.resource.status["servingRevision"]

        def is_rejected():
            with contextlib.suppress(OSError):
                for _ in range(3):
                    self.resource.chat("Something unfamiliar", url, API_KEY, max_tokens=16)
            records = self.resource.children("controllerrevisions", "apps/v1")
            states = [each["metadata"]["annotations"] for each in records if revision_of(each) == revision]
            return '"rejection"' in states[0][names.STATE_ANNOTATION]

        eventually(is_rejected, _TIMEOUT)
        return "RolledBack"

    def rollback_by_the_trial(self):
        self.apply(drafter=GUESSED)
        return "RolledBack"

    def play(self, act):
        return self.settle(getattr(self, act)())

    def reach(self, phase, end_state):
        """Wait for the expected end state. The operator may be slow to clean up, or report a stall on the way."""

        def state():
            found = self.end_state()
            return found | {"outcomes reported": list(dict.fromkeys(found["outcomes reported"]))}

        self.settle(phase)
        with contextlib.suppress(TimeoutError):
            eventually(lambda: state() == end_state, _TIDYING_SECONDS)
        assert state() == end_state, (state(), end_state)

    def settle(self, phase):
        """Return the end state, once it has the phase and has stopped changing."""
        self.resource.wait_for_phase(phase)
        last, since = None, 0

        def is_still():
            nonlocal last, since
            if (state := self._state_if_at_rest(phase)) != last:
                last, since = state, time.monotonic()
            return time.monotonic() > since + _QUIET_SECONDS and state

        try:
            return eventually(is_still, _TIMEOUT)
        except TimeoutError:
            raise AssertionError(f"It never came to rest: {self.end_state()}") from None

    def end_state(self):
        """Return the state to compare between runs. It leaves out times, figures and generated names."""
        resource, status = self.resource, self.resource.status
        sets, jobs = resource.children("replicasets", "apps/v1"), resource.children("jobs", "batch/v1")
        return {
            "phase": status["phase"],
            "serving": status.get("servingRevision"),
            "conditions": {kind: (each["status"], each["reason"]) for kind, each in status["conditions"].items()},
            "history": [(each["revision"], each["outcome"], each.get("reason")) for each in status["history"]],
            "replica sets": {revision_of(each): each["spec"]["replicas"] for each in sets},
            "pods": sorted((revision_of(pod), is_serving(pod), is_stopping(pod)) for pod in resource.engine_pods()),
            "endpoints": len(resource.endpoints()),
            "jobs": Counter(job["metadata"]["labels"][names.COMPONENT_LABEL] for job in jobs),
            "claims": len(resource.children("persistentvolumeclaims")),
            "outcomes reported": [
                (e["reason"], _first_revision_in(e)) for e in resource.events() if e["reason"] in _OUTCOMES
            ],
        }

    def _state_if_at_rest(self, phase):
        with contextlib.suppress(ApiError):
            state = self.end_state()
            is_guarded = state["conditions"]["Guarded"][0] == "True"
            if state["phase"] == phase and is_guarded and len(state["replica sets"]) == len(state["pods"]) == 1:
                return state
        return None


def _first_revision_in(event):
    """Return the first revision id in an Event's message, however the message is worded."""
    found = re.search(r"\b[0-9a-f]{10}\b", event["message"])
    return found and found[0]
