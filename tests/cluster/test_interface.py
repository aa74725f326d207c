"""What one member can count on, whichever store it has."""

import asyncio
import re

import pytest

from gateway.state.interface import ReplicaGoneError
from tests.support import until

pytestmark = pytest.mark.parametrize(
    "store", ["local", pytest.param("redis", marks=pytest.mark.replicas)]
)


@pytest.fixture
def url(store, request):
    return request.getfixturevalue("redis").url if store == "redis" else None


@pytest.fixture
async def member(url, join):
    return await join(url)


async def test_each_member_has_its_own_name(member, url, join):
    assert re.fullmatch("[a-z0-9]+", member.replica)
    assert member.replica != (await join(url)).replica
    assert member.status()["replica"] == member.replica
    assert member.shared == (url is not None)


@pytest.mark.parametrize("durable", [False, True])
async def test_values(member, durable):
    key = "any text: \n é \ud800"
    assert await member.get(key) is None
    for value in (b"first", b"", bytes(range(256)) * 8000):
        await member.put(key, value, 60, durable=durable)
        assert await member.get(key) == value
        durable = not durable
    await member.delete(key)
    assert await member.get(key) is None


@pytest.mark.parametrize("durable", [False, True])
async def test_values_expire(member, durable):
    await member.put("long", b"x", 60, durable=durable)
    await member.put("short", b"x", 60, durable=durable)
    await member.put("short", b"y", 0.02, durable=durable)

    async def expired():
        return await member.get("short") is None

    await until(expired)
    assert await member.get("long") == b"x"


async def test_durable_values_outlive_the_member(member, url, join):
    await member.put("session", b"ended", 60, durable=True)
    await member.close()
    assert await (await join(url)).get("session") == b"ended"


async def test_counters_lose_no_addition(member):
    sums = await asyncio.gather(*(member.add("calls", 2, 60) for _ in range(50)))
    assert sorted(sums) == list(range(2, 102, 2))
    assert await member.add("other", 0, 60) == 0


async def test_a_counter_ends_though_it_is_still_added_to(member):
    await member.add("calls", 1000, 0.05)

    async def began_again():
        return await member.add("calls", 1, 60) == 1

    await until(began_again)


async def test_a_member_that_is_alone_gets_any_claim(member):
    assert await member.holder("session") is None
    assert await member.claim("session") == await member.claim("session") == member.replica
    await member.release("session")
    assert await member.holder("session") is None


@pytest.mark.parametrize("replica", ["0123456789abcdef", "all", ""])
async def test_an_unknown_replica_is_gone(member, replica):
    with pytest.raises(ReplicaGoneError) as gone:
        await member.ask(replica, "shout", b"hi")
    assert not gone.value.delivered


async def test_a_member_does_not_tell_itself(member):
    heard = []

    async def hear(payload, emit):
        heard.append(payload)
        return b""

    member.serve("news", hear)
    await member.tell_others("news", b"told")
    await member.get("after the news")
    assert heard == []
