"""`make bench` copies what a rollout leaves behind, so a change to rollouts can break it."""

from benchmarks.fleet.population import fleet_of, roll_one_out
from benchmarks.fleet.processes import Operator
from testbed.local_cluster.polling import eventually


def test_the_operator_guards_every_copy():
    with fleet_of(roll_one_out(), 2) as fleet:
        eventually(Operator(fleet).guards_all)
        assert fleet.ask_engines("scraped") == 2
