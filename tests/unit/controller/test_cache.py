"""The cache, and how it is held to the API server."""

import asyncio

from dflash_operator.api import names
from dflash_operator.controller import resync
from dflash_operator.controller.cache import Cache
from dflash_operator.controller.snapshot import Key
from dflash_operator.kube import kinds

KEY = Key("ns", "qwen")


def pod(name, version="1", node=None, owner="qwen"):
    labels = {names.DEPLOYMENT_LABEL: owner, names.COMPONENT_LABEL: "engine"}
    metadata = {"namespace": "ns", "name": name, "resourceVersion": version, "labels": labels}
    return {"metadata": metadata, "spec": {"nodeName": node}}


def node(name, version, **spec):
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": {"name": name, "uid": name, "resourceVersion": version}, "spec": spec, "status": ready}


def versions(cache):
    return {name: each["metadata"]["resourceVersion"] for name, each in cache.snapshot(KEY).children[kinds.POD].items()}


class Listing:
    def __init__(self, bodies, meanwhile=lambda: None):
        self._bodies, self._meanwhile = bodies, meanwhile

    async def scan(self, *_, **__):
        self._meanwhile()
        for body in self._bodies:
            yield body


def test_a_list_fixes_what_the_watch_missed_and_wakes_only_those_it_concerns():
    woken = []
    cache = Cache(woken.append)
    for body in (pod("deleted"), pod("changed"), pod("same", owner="other")):
        cache.watched(kinds.POD, body)
    woken.clear()
    listing = Listing([pod("changed", "2"), pod("added"), pod("same", owner="other")])
    asyncio.run(resync.fill(listing, cache, kinds.POD))
    assert (versions(cache), set(woken)) == ({"changed": "2", "added": "1"}, {KEY})


def test_a_list_does_not_undo_what_the_watch_told_while_it_ran():
    cache = Cache(lambda key: None)

    def meanwhile():
        cache.watched(kinds.POD, pod("deleted"), deleted=True)
        cache.watched(kinds.POD, pod("changed", "2"))
        cache.watched(kinds.POD, pod("added"))

    asyncio.run(resync.fill(Listing([pod("deleted"), pod("changed")], meanwhile), cache, kinds.POD))
    assert versions(cache) == {"changed": "2", "added": "1"}


def test_a_node_wakes_only_those_whose_engines_it_runs_and_a_heartbeat_none():
    woken = []
    cache = Cache(woken.append)
    cache.watched(kinds.NODE, node("a", "1"))
    cache.watched(kinds.POD, pod("here", node="a"))
    cache.watched(kinds.POD, pod("elsewhere", node="b", owner="other"))
    woken.clear()
    cache.watched(kinds.NODE, node("a", "2"))
    assert woken == []
    cache.watched(kinds.NODE, node("a", "3", unschedulable=True))
    assert (woken, cache.nodes["a"].open) == ([KEY], False)
    cache.watched(kinds.POD, pod("here", node="a"), deleted=True)
    assert (cache.engines_on("a"), cache.engines_on("b")) == (0, 1)
