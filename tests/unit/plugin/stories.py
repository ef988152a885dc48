"""Resources as the planner leaves them, a state at a time."""

import copy
import functools
from datetime import timedelta

from dflash_operator.api import names
from testbed.simulation import Simulation, followed, serving, spec


def body_of(sim, generation=1):
    annotations = {names.RETRY_ANNOTATION: sim.retry} if sim.retry else {}
    return {
        "metadata": {
            "namespace": "ns",
            "name": "qwen",
            "uid": "1",
            "generation": generation,
            "annotations": annotations,
        },
        "spec": sim.spec.to_json(),
        "status": sim.status.replace(observed_generation=generation).to_json(),
    }


def edited(body, **parts):
    """With changes to the keys of its metadata, spec or status."""
    return copy.deepcopy(body) | {part: body[part] | changes for part, changes in parts.items()}


def _played(sim, generation=1):
    states = []

    def record():
        if (body := body_of(sim, generation)) not in states[-1:] and body["status"].get("phase"):
            states.append(body)

    sim.reconcile()
    sim.run_for(record, minutes=3)
    return states


def _after_an_edit(new_spec):
    sim = serving(spec())
    stale = edited(body_of(sim), metadata={"generation": 2})
    sim.spec = new_spec
    return [stale, *_played(sim, generation=2)]


def _retried(*, mended):
    sim = serving(spec(), spec("guessed"))
    sim.lengths["guessed"], sim.retry = 4.0 if mended else 1.1, "again"
    return [body_of(sim), *_played(sim)]


def _breached(**guard):
    return _played(serving(spec(guard=guard), spec("better", guard=guard)).breach())


def _pushed(checkpoint, gpus):
    sim = serving(followed(), gpus={"node-1": gpus}).push(checkpoint)
    sim.now += timedelta(hours=1)
    return _played(sim)


def _checkpoint_breached():
    sim = serving(followed(), gpus={"node-1": 4}).push("better 1")
    sim.now += timedelta(hours=1)
    return _played(sim.settle().breach())


def _hub_down():
    sim = Simulation(spec())
    sim.faults["fetch"].add("good")
    return _played(sim)


_STORIES = {
    "first rollout": lambda: _played(Simulation(spec())),
    "good edit": lambda: _after_an_edit(spec("better")),
    "failed trial": lambda: _after_an_edit(spec("guessed")),
    "refusal": lambda: _after_an_edit(spec("bare")),
    "fallback": lambda: _played(Simulation(spec("guessed"))),
    "nothing to fall back to": lambda: _played(Simulation(spec("guessed", speculation={"fallbacks": []}))),
    "breach": _breached,
    "observed breach": lambda: _breached(mode="Observe"),
    "retry that passes": lambda: _retried(mended=True),
    "retry that fails": lambda: _retried(mended=False),
    "fault of the site": _hub_down,
    "rejected checkpoint": lambda: _pushed("guessed 1", gpus=4),
    "checkpoint without room": lambda: _pushed("better 1", gpus=2),
    "breached checkpoint": _checkpoint_breached,
    "scaled to zero": lambda: _played(Simulation(spec(replicas=0))),
    "suspended edit": lambda: _after_an_edit(spec("better", suspend=True)),
    "suspended while serving": lambda: _after_an_edit(spec(suspend=True)),
}
TITLES = tuple(_STORIES)


@functools.cache
def story(title):
    return _STORIES[title]()


def end_of(title):
    return story(title)[-1]
