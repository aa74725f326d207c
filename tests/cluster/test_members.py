"""Several members on one Redis."""

import asyncio
import contextlib
import os
import sys

import pytest

from gateway.state.interface import ReplicaGoneError
from tests.cluster.fleet import SECRET
from tests.cluster.handlers import Echo, Hang, delivered
from tests.cluster.servers import frozen, timed
from tests.support import until

pytestmark = pytest.mark.replicas


@pytest.fixture
async def outsider(redis):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tests.cluster.member", redis.url, SECRET),
        stdout=asyncio.subprocess.PIPE,
    )
    process.replica = (await process.stdout.readline()).decode().strip()
    yield process
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()


async def test_values_and_counters_are_shared_and_redis_shows_none(pair, redis):
    one, other = pair
    await one.put("list of alice", b"private words", 60)
    await one.claim("session of alice")
    assert await other.get("list of alice") == b"private words"
    assert [await each.add("calls of alice", 2, 60) for each in pair] == [2, 4]
    assert "alice" not in str(redis.contents())
    assert "private" not in str(redis.contents())
    assert all(redis.run("TTL", key) > 0 for key in redis.contents())


async def test_databases_keep_gateways_apart(redis, join):
    one, other = await join(redis.url), await join(f"{redis.url}/1")
    echo = Echo(other)
    await one.put("key", b"x", 60)
    await one.tell_others("echo", b"x")
    assert await other.get("key") is None
    assert echo.heard == []


async def test_one_member_wins_a_claim_until_it_releases_it(pair):
    (winner,) = set(await asyncio.gather(*(each.claim("session") for each in pair)))
    one, other = sorted(pair, key=lambda each: each.replica != winner)
    await other.release("session")
    assert await other.holder("session") == winner
    await one.release("session")
    assert await other.claim("session") == other.replica


async def test_a_member_that_stops_frees_its_claims_at_once(pair):
    one, other = pair
    await one.claim("session")
    await one.close()
    assert await other.holder("session", known=one.replica) is None
    assert await other.claim("session", known=one.replica) == other.replica


@pytest.mark.parametrize("query", ["", "?protocol=3&decode_responses=yes&socket_timeout=0.001"])
async def test_members_need_no_client_command_and_keep_their_own_options(redis, join, query):
    url = redis.user("managed", "-client", "-@admin") + query
    one, other = await join(url), await join(url)
    Echo(other)
    assert await one.ask(other.replica, "echo", b"x") == b"x"
    assert await one.claim("session") == await other.claim("session") == one.replica


async def test_a_cancelled_claim_does_not_block_the_others(pair):
    one, other = pair
    claiming = asyncio.create_task(one.claim("session"))
    await asyncio.sleep(0)
    claiming.cancel()
    await one.get("after the claim")

    async def taken():
        return await other.claim("session") == other.replica

    await until(taken)


async def test_events_and_answers_of_any_size_keep_their_order(pair):
    one, other = pair
    large = os.urandom(40 * 2**20)
    events = [b"", large[:100_000], b"small"]

    async def work(payload, emit):
        for event in events:
            emit(event)
        return payload

    other.serve("work", work)
    heard = []
    assert await one.ask(other.replica, "work", large, heard.append) == large
    assert heard == events


async def test_handlers_start_in_the_order_sent(pair, redis):
    one, other = pair
    echo = Echo(other)
    payloads = [b"%d " % number * (1 if number % 10 else 50_000) for number in range(300)]
    answers = await asyncio.gather(*(one.ask(other.replica, "echo", each) for each in payloads))
    assert echo.heard == answers == payloads
    assert redis.run("KEYS", "*:part:*") == []


async def test_cancelling_an_ask_cancels_the_handler(pair):
    one, other = pair
    hang = Hang(other)
    asking = asyncio.create_task(one.ask(other.replica, "hang", b""))
    await hang.started.wait()
    asking.cancel()
    await until(hang.cancelled.is_set)


async def test_a_missing_or_failing_handler_is_reported(pair):
    one, other = pair

    async def fail(payload, emit):
        raise RuntimeError

    other.serve("fail", fail)
    assert not await delivered(one.ask(other.replica, "unknown", b""))
    assert await delivered(one.ask(other.replica, "fail", b""))


async def test_an_answer_sent_just_before_closing_arrives(pair):
    one, other = pair
    hang = Hang(other)
    asking = asyncio.create_task(one.ask(other.replica, "hang", b""))
    await hang.started.wait()
    hang.released.set()
    await asyncio.sleep(0)
    await other.close()
    assert await asking == b"released"
    assert not await delivered(one.ask(other.replica, "hang", b""))


@pytest.mark.parametrize("size", [10, 1_000_000])
async def test_telling_waits_for_every_other_member(pair, redis, join, size):
    echoes = [Echo(each) for each in (*pair, await join(redis.url))]
    await pair[0].tell_others("echo", b"x" * size)
    assert [echo.heard for echo in echoes] == [[], [b"x" * size], [b"x" * size]]


async def test_telling_does_not_wait_long_for_a_slow_member(pair):
    Hang(pair[1])
    _, seconds = await timed(pair[0].tell_others("hang", b""))
    assert 0.9 < seconds < 7


async def test_members_midway_through_a_rotation_work_together(redis, join):
    new = SECRET.upper()
    one = await join(redis.url, previous_secrets=[new])
    other = await join(redis.url, secret=new, previous_secrets=[SECRET])
    Echo(other)
    await other.put("key", b"x", 60)
    assert await one.get("key") == b"x"
    assert await one.ask(other.replica, "echo", b"x") == b"x"


async def test_a_member_with_another_secret_is_refused_and_logged(redis, join, caplog):
    one, other = await join(redis.url), await join(redis.url, secret=SECRET.upper())
    echo = Echo(other)
    assert not await delivered(one.ask(other.replica, "echo", b"x"))
    assert echo.heard == []
    assert "previous_secrets" in caplog.text


async def test_a_killed_member_is_noticed_promptly(outsider, redis, join):
    member = await join(redis.url)
    hang = Hang(member)
    asking = member.ask(outsider.replica, "ask_back", member.replica.encode())
    asking = asyncio.create_task(asking)
    await hang.started.wait()
    assert await member.claim("session") == outsider.replica

    outsider.kill()
    was_delivered, seconds = await timed(delivered(asking))
    assert was_delivered
    assert seconds < 7
    await until(hang.cancelled.is_set)
    assert not await delivered(member.ask(outsider.replica, "hang", b""))
    assert await member.claim("session") == outsider.replica
    redis.expire(f"*:alive:{outsider.replica}")
    assert await member.claim("session") == member.replica


async def test_a_frozen_member_loses_its_claims_and_learns_of_it(outsider, redis, join):
    member = await join(redis.url)
    with frozen(outsider):
        assert await delivered(member.ask(outsider.replica, "hang", b""))
        assert await member.claim("session") == member.replica

    async def agrees():
        with contextlib.suppress(ReplicaGoneError):
            return await member.ask(outsider.replica, "holder", b"") == member.replica.encode()

    await until(agrees)
