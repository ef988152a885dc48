"""Two replicas behind one Lease. `make bench` times the failover."""

import signal

import pytest

from testbed.harness import chart
from testbed.harness.bench import SECOND, uids
from testbed.local_cluster.polling import eventually

LEASE = f"--lease={chart.NAMESPACE}/{chart.RELEASE}"


@pytest.fixture
def pair(rig):
    """The leader and the standby, with one resource in service."""
    rig.cluster.kubectl("delete", "lease", "--all", "--namespace", chart.NAMESPACE)
    leader, standby = rig.start_operator(LEASE), rig.start_operator(LEASE)
    rig.story.play("first_deployment")
    assert (leader.times_led, standby.times_led, standby.proxy.writes) == (1, 0, [])
    return leader, standby


def test_a_paused_leader_that_wakes_makes_no_further_decision(rig, pair):
    old, new = pair
    old.signal(signal.SIGSTOP)
    rig.story.apply(drafter=SECOND)
    eventually(lambda: new.proxy.writes)

    # It wakes to work that is due, and with a cache that says nobody has begun it.
    writes = len(old.proxy.writes)
    old.signal(signal.SIGCONT)
    rig.story.settle("Serving")
    assert old.proxy.writes[writes:] == []
    assert eventually(lambda: old.exits) == [3]
    assert "lost the Lease" in old.log()
    assert (old.times_led, new.times_led) == (1, 1)


@pytest.mark.lengthy
def test_a_leader_that_is_cut_off_stops_before_the_other_begins(rig, pair):
    old, new = pair
    old.proxy.cut_off = True
    eventually(lambda: new.times_led)
    assert old.exits[:1] == [3]
    rig.story.play("surge")


@pytest.mark.lengthy
def test_a_leader_that_is_killed_or_stopped_is_followed(rig, pair):
    first, second = pair
    pods = uids(rig.resource.engine_pods())
    first.stop()
    eventually(lambda: second.times_led)

    second.signal(signal.SIGTERM)
    assert eventually(lambda: second.exits) == [0]
    lease = rig.cluster.api.get(f"/apis/coordination.k8s.io/v1/namespaces/{chart.NAMESPACE}/leases/{chart.RELEASE}")
    assert (lease["spec"]["holderIdentity"], lease["spec"]["leaseTransitions"]) == ("", 1)
    assert uids(rig.resource.engine_pods()) == pods
