"""A tool call runs in its owner's upstream session or is refused, whatever happens to Redis."""

import pytest

from tests.sessions.server import IN_CALL, StatefulServer
from tests.sessions.windows import LOST, A, B, call, count, folder, window
from tests.support import HANDSHAKE, STATELESS, RpcError, failure, until

pytestmark = [pytest.mark.replicas, pytest.mark.timeout(120)]


@pytest.fixture
async def server(upstream):
    return StatefulServer(await upstream(HANDSHAKE), asks=IN_CALL)


async def served(client):
    """The report of the first `count` that is not refused."""

    async def tried():
        try:
            return await call(client, "count")
        except RpcError as refusal:
            assert "replica" in refusal.message

    return await until(tried)


async def test_a_replica_that_is_cut_off_for_a_moment_keeps_its_session(server, replicate, redis):
    fleet = await replicate({"up": server.entry()}, count=2)
    await fleet.stop(0)
    await fleet.relaunch(0, redis=redis.user("first"))
    client = await fleet.connect()
    assert [await count(fleet.pin(client, index)) for index in (0, 1)] == [1, 2]

    with redis.shutting_out("first"):
        assert "replica" in (await failure(count(client))).message
        assert await count(fleet.pin(client, 0)) == 3

    after = await served(fleet.pin(client, 1))
    assert (after["count"], after["restarted"]) == (4, False)
    assert await fleet.metric(LOST) == 0


async def test_without_redis_only_the_holder_runs_the_owners_tools(server, replicate, redis):
    fleet = await replicate({"up": server.entry()}, count=2)
    client = await fleet.connect()
    assert await count(fleet.pin(client, 0)) == 1
    redis.kill()
    await fleet.sees_redis(False)

    assert "replica" in (await failure(count(fleet.pin(client, 1)))).message
    assert await count(fleet.pin(client, 0)) == 2

    # It comes back empty, and either replica may reach it first.
    await redis.start()
    after = await served(fleet.pin(client, 1))
    assert (after["count"], after["restarted"]) == (3, False)
    assert await fleet.metric(LOST) == 0


@pytest.mark.parametrize("end", ["lose", "stop"])
async def test_the_owner_is_told_of_a_session_that_ended_with_its_replica(server, replicate, end):
    fleet = await replicate({"up": server.entry()}, count=2)
    client = await fleet.connect()
    assert await count(fleet.pin(client, 0)) == 1

    await getattr(fleet, end)(0)

    reports = [await call(fleet.pin(client, 1), "count") for _ in range(2)]
    assert [(each["count"], each["restarted"]) for each in reports] == [(1, True), (2, False)]
    assert await fleet.metric(LOST, upstream="up") == 1


async def test_two_projects_stay_apart_on_every_replica(server, replicate):
    fleet = await replicate({"up": server.entry()}, count=2)
    a, b = await window(fleet, STATELESS, A), await window(fleet, STATELESS, B)
    assert await folder(fleet.pin(a, 0)) == A

    # The second replica has not seen the server ask.
    reports = [
        await call(fleet.pin(client, index), "count") for index in (1, 0) for client in (b, a)
    ]

    assert [(each["folder"], each["count"]) for each in reports] == [(B, 1), (A, 1), (B, 2), (A, 2)]
