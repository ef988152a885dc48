import pytest

from dflash_operator.api.host_access import host_access
from dflash_operator.api.pod_template import PodTemplate
from dflash_operator.api.site import Site
from testbed.simulation import Simulation, spec
from tests.host_access_cases import ALLOWED, REFUSED


@pytest.mark.parametrize("field", REFUSED)
def test_a_way_onto_the_node_stalls_before_any_job_runs_and_is_named(field):
    sim = Simulation(spec(podTemplate=REFUSED[field])).settle()
    assert sim.status.conditions[0].reason == "HostPathNotAllowed"
    assert field in sim.message
    assert (sim.requests, sim.revisions) == ({}, {})


@pytest.mark.parametrize("case", ALLOWED)
def test_what_stays_in_the_pod_is_allowed(case):
    assert host_access(PodTemplate.model_validate(ALLOWED[case])) == []


def test_the_site_can_allow_it():
    site = Site(jobImage="jobs", allowHostPath=True)
    assert Simulation(spec(podTemplate=REFUSED["hostIPC"]), site=site).settle().serving == ["good"]


def test_an_edit_that_reaches_the_node_leaves_what_serves():
    sim = Simulation(spec()).settle().apply(spec(podTemplate=REFUSED["hostPID"]))
    assert (sim.serving, len(sim.revisions)) == (["good"], 1)
    assert "podTemplate.spec.hostPID" in sim.message


@pytest.mark.parametrize("odd", ["text", 1, [], [None], [[]], {"add": {}}, {"add": [{}]}])
def test_a_field_of_the_wrong_type_is_left_to_the_api_server_or_refused(odd):
    engine = {"name": "engine", "ports": odd, "securityContext": {"capabilities": odd}}
    template = PodTemplate.model_validate({"spec": {"securityContext": odd, "containers": [engine]}})
    assert len(host_access(template)) == (odd == {"add": [{}]})


def test_following_a_branch_makes_no_job_from_a_refused_template():
    def following(**changes):
        made = spec(**changes)
        return made.replace(drafter=made.drafter.replace(follow_interval="1m"))

    sim = Simulation(following()).settle().run_for(minutes=2)
    assert any("-look-" in name for name in sim.requests)
    before = set(sim.requests)
    sim.spec = following(podTemplate=REFUSED["spec.securityContext.seccompProfile.type"])
    sim.run_for(minutes=5)
    assert sim.status.conditions[0].reason == "HostPathNotAllowed"
    assert set(sim.requests) <= before
