"""`make bench` copies what a rollout leaves behind, so a change to rollouts can break it."""

import re

from benchmarks.fleet.population import fleet_of, roll_one_out
from benchmarks.fleet.processes import Operator
from testbed.local_cluster.polling import eventually


def test_the_operator_guards_every_copy():
    with fleet_of(roll_one_out(), 4, share_of_monitors=0.5) as fleet:
        operator = Operator(fleet)
        eventually(operator.guards_all)
        assert fleet.ask_engines("scraped") == 4
        assert len(re.findall(r'^dflash_phase\{name="dfm/.*phase="Watching"', operator.metrics(), re.MULTILINE)) == 2
