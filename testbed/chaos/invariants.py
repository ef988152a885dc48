"""What must hold at every moment, checked against every state that a namespace's objects went through."""

import json
from collections import defaultdict
from pathlib import PurePosixPath
from typing import NamedTuple

from dflash_operator.api import names


class Change(NamedTuple):
    plural: str
    body: dict
    gone: bool = False
    in_store: frozenset | None = None  # For a running engine: the models' folders, just after the change.


def violations(changes, *, pods_are_lost=False, store_is_lost=False):
    """Check the invariants on `changes`, which must be in the order of their resourceVersions."""
    found, state = [], _State()
    for change in changes:
        had_endpoint, before = state.has_endpoint, state.objects[change.plural].get(_uid(change.body))
        state.take(change)
        found += _untried_endpoint(state, change)
        found += _return_of_the_rejected(state, change, before)
        found += () if store_is_lost else _pruned_model(change)
        if had_endpoint and not (state.has_endpoint or state.is_short_of_room or pods_are_lost):
            found.append(f"the last serving pod, {_name(change.body)}, stopped without need")
    return list(dict.fromkeys(found))


def leaks(secrets, texts):
    """Report each text that holds a secret. `texts` maps the name of a source to its text."""
    return [f"{where} holds a secret" for where, text in texts.items() if any(secret in text for secret in secrets)]


def folders_of(pod):
    """Return the store's folders that an engine pod's arguments name."""
    words = " ".join(pod["spec"]["containers"][0]["args"]).replace('"', " ").replace("=", " ").split()
    paths = (PurePosixPath(word) for word in words if word.startswith(f"{names.STORE_MOUNT}/"))
    return {str(path.relative_to(names.STORE_MOUNT)) for path in paths}


def is_running_engine(pod):
    is_engine = pod["metadata"].get("labels", {}).get(names.COMPONENT_LABEL) == "engine"
    return is_engine and pod["status"].get("phase") == "Running"


class _State:
    def __init__(self):
        self.objects = defaultdict(dict)
        self.passed, self.rejected = set(), set()

    def take(self, change):
        if change.gone:
            self.objects[change.plural].pop(_uid(change.body), None)
            return
        self.objects[change.plural][_uid(change.body)] = change.body
        if change.plural == "controllerrevisions":
            verdicts = _verdicts(change.body)
            has_passed = verdicts.get("good") or verdicts.get("candidacy", {}).get("hasPassed")
            self.passed |= {_revision(change.body)} if has_passed else set()
            self.rejected |= {_revision(change.body)} if verdicts.get("rejection") else set()

    @property
    def has_endpoint(self):
        return any(map(_gets_traffic, self.objects["pods"].values()))

    @property
    def is_short_of_room(self):
        """Whether an engine is waiting for GPUs, in which case the operator may stop an old one."""
        waiting = (pod for pod in self.objects["pods"].values() if _revision(pod) and "nodeName" not in pod["spec"])
        return any("Insufficient" in json.dumps(pod["status"]) for pod in waiting)


def _untried_endpoint(state, change):
    if change.plural == "pods" and _is_labelled(change.body) and _revision(change.body) not in state.passed:
        yield f"pod {_name(change.body)} was put behind the Service before its revision passed"


def _return_of_the_rejected(state, change, before):
    if change.gone or _revision(change.body) not in state.rejected:
        return
    if change.plural == "controllerrevisions" and not _verdicts(change.body).get("rejection"):
        yield f"revision {_revision(change.body)} lost its rejection"
    if change.plural == "replicasets" and change.body["spec"]["replicas"] > (
        before["spec"]["replicas"] if before else 0
    ):
        yield f"rejected revision {_revision(change.body)} was given more pods"


def _pruned_model(change):
    if change.in_store is not None and (missing := folders_of(change.body) - change.in_store):
        yield f"pod {_name(change.body)} runs, but the store lacks {sorted(missing)}"


def _gets_traffic(pod):
    is_ready = any((each["type"], each["status"]) == ("Ready", "True") for each in pod["status"].get("conditions", ()))
    return _is_labelled(pod) and is_ready and "deletionTimestamp" not in pod["metadata"]


def _is_labelled(pod):
    return pod["metadata"].get("labels", {}).get(names.SERVING_LABEL) == "true"


def _verdicts(record):
    """Return a revision record's stored state. It is empty for another workload's record or a damaged one."""
    try:
        return json.loads(record["metadata"]["annotations"][names.STATE_ANNOTATION])
    except (KeyError, ValueError):
        return {}


def _revision(body):
    return body["metadata"].get("labels", {}).get(names.REVISION_LABEL)


def _uid(body):
    return body["metadata"]["uid"]


def _name(body):
    return body["metadata"]["name"]
