"""The Lease, against a server that keeps one object. tests/chaos has it on the real one."""

import asyncio

import pytest

from dflash_operator.controller.lease import Lease, LeaseLost, Timing
from dflash_operator.controller.snapshot import Key
from dflash_operator.kube.client import ApiError

KEY = Key("ns", "lease")
NEVER_RUNS_OUT = Timing(duration=3600, deadline=3000, renewal=0.01, polling=0.01)


class Server:
    def __init__(self):
        self.lease, self.refusal = None, None

    async def get(self, *_):
        await asyncio.sleep(0)
        if self.refusal:
            raise self.refusal
        return self.lease

    async def create(self, _, body):
        await self.replace(_, body | {"version": None})

    async def replace(self, _, body):
        await asyncio.sleep(0)
        if body["version"] != (self.lease and self.lease["version"]):
            raise ApiError(409, "Conflict", "it has changed")
        self.lease = body | {"version": (body["version"] or 0) + 1}


async def stays_waiting(lease):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(lease.acquire(), 0.1)
    return not lease.is_held()


def test_the_holder_stops_writing_well_before_another_may_begin_and_that_is_within_20_seconds():
    timing = Timing()
    assert timing.deadline + timing.call < timing.duration <= 20 - 2 * timing.polling


def test_of_two_that_race_one_leads_and_the_other_follows_its_release():
    async def race():
        server = Server()
        leases = [Lease(server, KEY, NEVER_RUNS_OUT) for _ in range(2)]
        tasks = [asyncio.create_task(lease.acquire()) for lease in leases]
        await asyncio.sleep(0.1)
        assert [lease.is_held() for lease in leases] == [True, False]
        await leases[0].release()
        await asyncio.wait_for(tasks[1], 30)
        assert [lease.is_held() for lease in leases] == [False, True]

    asyncio.run(race())


def test_deleting_the_lease_makes_no_second_leader():
    async def delete():
        server = Server()
        leader, standby = (Lease(server, KEY, NEVER_RUNS_OUT) for _ in range(2))
        await leader.acquire()
        assert await stays_waiting(standby)
        server.lease = None
        assert await stays_waiting(standby)

    asyncio.run(delete())


@pytest.mark.parametrize("fault", ["an outage", "a refusal", "another holder"])
def test_a_holder_that_cannot_renew_gives_up(fault):
    async def lose():
        server = Server()
        lease = Lease(server, KEY, Timing(deadline=0.3, renewal=0.01))
        await lease.acquire()
        server.refusal = {"an outage": ApiError(0, "", ""), "a refusal": ApiError(403, "", "")}.get(fault)
        server.lease["spec"] = server.lease["spec"] | {"holderIdentity": "another"}
        with pytest.raises(LeaseLost):
            await lease.keep()
        assert not lease.is_held()

    asyncio.run(lose())


def test_a_missing_permission_is_told_at_once():
    server = Server()
    server.refusal = ApiError(403, "Forbidden", "leases is forbidden")
    with pytest.raises(ApiError, match="cannot take the Lease ns/lease: leases is forbidden"):
        asyncio.run(Lease(server, KEY).acquire())
