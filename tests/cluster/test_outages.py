"""Members while Redis is away, hangs, refuses or forgets."""

import asyncio

import pytest

from tests.cluster.handlers import Echo, Hang, delivered
from tests.cluster.servers import timed
from tests.support import until

pytestmark = pytest.mark.replicas


def recoveries(member):
    calls = []
    member.on_recovery(lambda: calls.append(True))
    return calls


async def all_are(*members, up):
    await until(lambda: all(each.status()["up"] == up for each in members))
    assert all(each.metrics.redis_up.read() == {(): up} for each in members)


async def acts_alone(member):
    await member.put("passing", b"x", 60)
    await member.tell_others("echo", b"")
    assert await member.get("passing") == b"x"
    assert await member.get("missing") is None
    assert await member.add("calls", 1, 60) is None
    assert await member.claim("alone") == await member.holder("alone") == member.replica
    assert not await delivered(member.ask("other", "echo", b""))


async def test_a_member_starts_without_redis_and_joins_later(redis, join):
    redis.kill()
    member = await join(redis.url)
    recovered = recoveries(member)
    await all_are(member, up=False)
    assert member.status()["last_error"]
    assert (await timed(acts_alone(member)))[1] < 0.5

    await redis.start()
    await until(lambda: recovered)
    await all_are(member, up=True)
    assert member.status()["last_error"] is None
    assert await member.get("passing") is None


async def test_a_wrong_password_is_named_but_not_shown(redis, join, caplog):
    member = await join(redis.url.replace(redis.password, "a-wrong-one"))
    assert "password" in member.status()["last_error"]
    assert "a-wrong-one" not in str(member.status()) + caplog.text


async def test_calls_end_on_both_sides_when_redis_dies(pair, redis):
    one, other = pair
    hang = Hang(other)
    asking = asyncio.create_task(one.ask(other.replica, "hang", b""))
    await hang.started.wait()
    redis.kill()
    assert await delivered(asking)
    await until(hang.cancelled.is_set)


async def test_waiting_writes_are_made_on_return_and_the_latest_wins(pair, redis):
    one, other = pair
    await one.put("token", b"old", 60, durable=True)
    redis.run("SAVE")
    redis.kill()
    await all_are(*pair, up=False)
    await one.delete("token")
    for key, (first, last) in {"a": pair, "b": pair[::-1]}.items():
        await first.put(key, b"debug", 60, durable=True)
        await last.put(key, b"ended", 60, durable=True)
    assert one.status()["unwritten"] == 3

    await redis.start()
    await until(lambda: not one.status()["unwritten"] + other.status()["unwritten"])
    assert [await other.get(key) for key in ("a", "b", "token")] == [b"ended", b"ended", None]


async def test_claims_made_before_an_outage_outrank_those_made_during_it(pair, redis):
    one, other = pair
    await one.claim("session")
    redis.kill()
    await all_are(*pair, up=False)
    assert await other.claim("session") == await other.claim("new") == other.replica

    await redis.start()

    async def settled():
        return await one.holder("new") == other.replica

    await until(settled)
    assert {await each.claim("session") for each in pair} == {one.replica}


async def test_a_short_hang_holds_callers_briefly_and_loses_no_call(pair, redis):
    one, other = pair
    hang, recovered = Hang(other), recoveries(one)
    asking = asyncio.create_task(one.ask(other.replica, "hang", b""))
    await hang.started.wait()
    with redis.frozen():
        assert (await timed(one.get("key")))[1] < 4.5
        await all_are(one, up=False)
        assert (await timed(acts_alone(one)))[1] < 0.5
        hang.released.set()
    assert await asking == b"released"
    await until(lambda: recovered)


async def test_a_long_hang_ends_calls_and_is_recovered_from(pair, redis):
    one, other = pair
    hang = Hang(other)
    Echo(other)
    asking = asyncio.create_task(one.ask(other.replica, "hang", b""))
    await hang.started.wait()
    with redis.frozen():
        assert await delivered(asking)
        await until(hang.cancelled.is_set)
    await all_are(*pair, up=True)
    assert await one.ask(other.replica, "echo", b"x") == b"x"


async def test_the_others_learn_that_one_member_was_cut_off(redis, join):
    one = await join(redis.user("one"))
    other = await join(redis.url)
    hang, recovered = Hang(one), recoveries(other)
    asking = asyncio.create_task(other.ask(one.replica, "hang", b""))
    await hang.started.wait()

    redis.run("CLIENT", "KILL", "USER", "one")
    assert await delivered(asking)

    with redis.shutting_out("one"):
        await all_are(one, up=False)
        await one.tell_others("echo", b"missed")
        assert not recovered
    await until(lambda: recovered)


async def test_a_member_that_is_cut_off_keeps_its_claims_until_its_lease_ends(redis, join):
    one, other = await join(redis.user("one")), await join(redis.url)
    Echo(one)
    await one.claim("session")
    with redis.shutting_out("one"):
        assert not await delivered(other.ask(one.replica, "echo", b""))
        assert await other.holder("session") == await other.claim("session") == one.replica

        redis.expire(f"*:alive:{one.replica}")
        assert await other.holder("session", known=one.replica) is None
        assert await other.claim("session", known=one.replica) == other.replica


async def test_a_known_holder_stands_while_redis_is_away(pair, redis):
    one, other = pair
    await one.claim("session")
    redis.kill()
    await all_are(*pair, up=False)
    assert await other.claim("session", known=one.replica) == one.replica
    assert await other.holder("session", known=one.replica) == one.replica
    assert await other.holder("session") is None


@pytest.mark.parametrize("lost", ["*", "*:alive:*"], ids=["its data", "the leases"])
async def test_the_first_to_return_gives_the_others_time_when_redis_has_lost(redis, join, lost):
    one, other = await join(redis.user("one")), await join(redis.url)
    recovered = recoveries(other)
    await one.claim("session")
    with redis.shutting_out("one"):
        redis.expire(lost)
        assert await other.claim("session", known=one.replica) == one.replica
        await until(lambda: recovered)
        assert await other.claim("session", known=one.replica) == one.replica

        redis.expire("*:patient:*")
        assert await other.claim("session", known=one.replica) == other.replica


async def test_a_reset_subscription_counts_as_a_break(redis, join):
    one, other = await join(redis.user("one")), await join(redis.url)
    Echo(one)
    recovered = recoveries(one)
    redis.run("CLIENT", "KILL", "USER", "one", "TYPE", "pubsub")
    await until(lambda: recovered)
    assert await other.ask(one.replica, "echo", b"x") == b"x"


async def test_emptied_redis_gets_the_claims_back(pair, redis):
    one, other = pair
    recovered = recoveries(one)
    await one.claim("session")
    redis.run("FLUSHALL")
    await until(lambda: recovered)
    assert await other.claim("session") == one.replica


async def test_a_redis_that_refuses_writes_counts_as_away(redis, join):
    member = await join(redis.url)
    redis.run("CONFIG", "SET", "maxmemory", 1)
    await member.put("session", b"ended", 60, durable=True)
    await all_are(member, up=False)
    assert "maxmemory" in member.status()["last_error"]

    redis.run("CONFIG", "SET", "maxmemory", 0)
    await all_are(member, up=True)
    assert await (await join(redis.url)).get("session") == b"ended"
