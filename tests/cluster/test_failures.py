"""Replicas that are replaced or killed, and a Redis that dies or hangs."""

import asyncio
import contextlib

import aiohttp
import pytest

from tests.cluster.fleet import SECRET, counted, counting
from tests.cluster.servers import timed
from tests.support import ERAS, HANDSHAKE, STATELESS, failure, until

pytestmark = [pytest.mark.replicas, pytest.mark.timeout(120)]

LOST = "mcp_gateway_upstream_sessions_lost_total"


@contextlib.asynccontextmanager
async def traffic(fleet, *names, tools=()):
    """Clients of both eras that list, get and call without pause. Any failure fails the test.

    Yields a function that waits until each has done a few more rounds.
    """
    clients = [await fleet.connect(revision) for revision in ERAS * 3]
    rounds = dict.fromkeys(clients, 0)

    async def work(client):
        while not stop:
            assert await client.names() == [f"{name}__hello" for name in names]
            for name in names:
                assert await client.text(f"{name}__hello") == "hello"
            for name in tools:
                assert await client.tool_text(f"{name}__hello") == "hello"
            rounds[client] += 1

    async def more():
        before = dict(rounds)
        await until(lambda: all(rounds[each] > before[each] + 3 for each in clients))

    stop = False
    async with asyncio.TaskGroup() as group:
        for client in clients:
            group.create_task(work(client))
        await more()
        yield more
        await more()
        stop = True


@pytest.fixture
async def servers(upstream):
    async def hello(call):
        await asyncio.sleep(0.02)
        return "hello"

    servers = {"new": await upstream(STATELESS), "old": await upstream(HANDSHAKE)}
    for server in servers.values():
        server.everywhere("hello", hello)
    return servers


async def test_a_rolling_restart_under_load_loses_no_request(servers, replicate):
    fleet = await replicate(servers)
    async with traffic(fleet, *servers, tools=servers):
        await fleet.roll()


async def test_a_secret_is_rotated_by_rolling_restarts_under_load(servers, replicate):
    fleet = await replicate(servers, count=2)
    async with traffic(fleet, *servers, tools=servers):
        await fleet.roll(previous_secrets=[SECRET.upper()])
        await fleet.roll(secret=SECRET.upper(), previous_secrets=[SECRET])


async def test_a_draining_replica_finishes_what_was_forwarded_to_it(upstream, replicate):
    up = counting(await upstream(HANDSHAKE))
    fleet = await replicate({"up": up})
    client = await fleet.connect()
    assert await counted(fleet.pin(client, 0), 1) == [1]
    up.hold("tools/call")
    forwarded = client.start(counted(fleet.pin(client, 1), 1))
    await up.receives("tools/call", 2)
    stopping = client.start(fleet.stop(0))

    async def draining():
        with contextlib.suppress(aiohttp.ClientError):
            return (await fleet.replicas[0].get("/readyz"))[0] != 200
        return True

    await until(draining)
    up.release()
    assert await forwarded == [2]
    assert await stopping == 0


async def test_killing_a_replica_fails_only_what_was_in_flight_on_it(servers, replicate):
    fleet = await replicate(servers)
    clients = [await fleet.connect(HANDSHAKE) for _ in range(6)]
    servers["new"].hold("tools/call")
    call = clients[0].message("tools/call", {"name": "new__hello"})
    calls = [client.start(client.post(call)) for client in clients]
    await servers["new"].receives("tools/call", 6)
    await fleet.kill(0)
    servers["new"].release()

    replies = await asyncio.gather(*calls)
    killed = f"127.0.0.1:{fleet.ports[0]}"
    outcomes = sorted((each.headers["X-Replica"] == killed, each.status) for each in replies)
    assert outcomes == [(False, 200)] * 4 + [(True, 502)] * 2
    for client in clients:
        assert await client.text("old__hello") == await client.tool_text("new__hello") == "hello"
    assert servers["new"].count("tools/call") == 12


async def test_an_upstream_session_lost_with_its_replica_is_logged_and_counted(upstream, replicate):
    up = counting(await upstream(HANDSHAKE))
    fleet = await replicate({"up": up})
    client = await fleet.connect()
    assert await counted(fleet.pin(client, 0), 2) == [1, 2]
    up.hold("tools/call")
    forwarded = client.start(failure(fleet.pin(client, 1).call("up__count")))
    await up.receives("tools/call", 3)
    await fleet.lose(0)
    error, seconds = await timed(forwarded)
    assert (error.code, up.count("tools/call")) == (-32603, 3)
    assert "replica" in error.message
    assert seconds < 7

    up.release()
    client.link.url = fleet.url + "/mcp"
    assert await counted(client, 4) == [1, 2, 3, 4]
    assert await fleet.metric(LOST, upstream="up") == 1
    assert any("lost" in replica.log.lower() for replica in fleet.living)


async def test_messages_for_a_dead_replica_get_a_clear_error_at_once(upstream, replicate):
    up = await upstream(HANDSHAKE)
    up.asks_once()
    fleet = await replicate({"up": up})
    first = fleet.replicas[0]
    modern = await first.connect(STATELESS, answers={"ticket": "BUG-1"})
    params = {"name": "up__triage"}
    retry = params | await modern.retry_fields(await modern.once("prompts/get", params))
    older = await first.connect(HANDSHAKE, answers={})
    older.answer = lambda question: asyncio.Future()
    older.start(older.get("up__triage"))
    (question,) = await until(lambda: older.questions)
    oldest = await first.connect("2024-11-05", "/sse")
    await fleet.kill(0)

    async with asyncio.timeout(7):
        error = await failure(fleet.pin(modern, 1).once("prompts/get", retry))
        assert "replica" in error.message
        answer = {"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}}
        reply = await fleet.pin(older, 1).post(answer)
        assert reply.status >= 400
        assert b"replica" in reply.body
        endpoint = oldest.link.endpoint.with_port(fleet.ports[1])
        async with oldest.link.http.post(endpoint, json=oldest.message("ping")) as response:
            assert response.status == 404


async def test_killing_redis_fails_no_get_or_list(servers, replicate):
    fleet = await replicate(servers)
    # From here on, gets from this upstream are forwarded to one replica.
    await (await fleet.connect()).call("old__hello")
    async with traffic(fleet, *servers) as more:
        fleet.redis.kill()
        await fleet.sees_redis(False)
        assert await fleet.metric("mcp_gateway_redis_up") == 0
        assert [(await each.get("/readyz"))[0] for each in fleet.replicas] == [200] * 3
        assert await (await fleet.connect(HANDSHAKE)).text("old__hello") == "hello"
        await more()
        await fleet.redis.start()
        await fleet.sees_redis(True)
        assert await fleet.metric("mcp_gateway_redis_up") == 3


async def test_a_hung_redis_fails_no_get_or_list(servers, replicate):
    fleet = await replicate(servers)
    await (await fleet.connect()).call("old__hello")
    async with traffic(fleet, *servers) as more:
        with fleet.redis.frozen():
            await fleet.sees_redis(False)
            await more()
        await fleet.sees_redis(True)


async def test_what_happened_without_redis_is_caught_up_with(upstream, replicate):
    fleet = await replicate({"up": counting(await upstream(HANDSHAKE))})
    ending, working = await fleet.connect(HANDSHAKE), await fleet.connect()
    for _ in range(3):
        await ending.request("ping")
    assert await counted(working, 3) == [1, 2, 3]
    fleet.redis.kill()
    await fleet.sees_redis(False)
    assert (await ending.fetch("DELETE")).status in (200, 204)
    await fleet.redis.start()
    await fleet.sees_redis(True)

    async def ended_everywhere():
        return {(await ending.post(ending.message("ping"))).status for _ in range(3)} == {404}

    await until(ended_everywhere)
    assert await counted(working, 3) == [4, 5, 6]


async def test_a_change_made_alone_does_not_revive_an_ended_session(upstream, replicate):
    fleet = await replicate({"up": await upstream()})
    client = await fleet.connect(HANDSHAKE)
    fleet.redis.kill()
    await fleet.sees_redis(False)
    await fleet.pin(client, 0).fetch("DELETE")
    await fleet.pin(client, 1).set_level("debug")
    await fleet.redis.start()

    async def caught_up():
        states = [(await each.status())["cluster"] for each in fleet.replicas]
        return all(state["up"] and not state["unwritten"] for state in states)

    await until(caught_up)
    assert (await fleet.pin(client, 2).post(client.message("ping"))).status == 404


async def test_an_upstream_session_that_ends_with_a_restart_is_counted(upstream, replicate):
    fleet = await replicate({"up": counting(await upstream(HANDSHAKE))})
    client = await fleet.connect()
    assert await counted(fleet.pin(client, 0), 2) == [1, 2]
    await fleet.stop(0)
    client.link.url = fleet.url + "/mcp"
    assert await counted(client, 4) == [1, 2, 3, 4]
    assert await fleet.metric(LOST, upstream="up") == 1


async def test_a_draining_replica_still_gets_the_answers_it_waits_for(upstream, replicate):
    up = await upstream(HANDSHAKE)
    up.asks_once()
    fleet = await replicate({"up": up})
    client = fleet.pin(await fleet.connect(answers={"ticket": "BUG-1"}), 0)
    params = {"name": "up__triage"}
    retry = params | await client.retry_fields(await client.once("tools/call", params))
    stopping = client.start(fleet.stop(0))
    await until(lambda: "Stopping" in fleet.replicas[0].log)
    result = await fleet.pin(client, 1).once("tools/call", retry)
    assert result["content"][0]["text"] == "Triage BUG-1"
    assert await stopping == 0


async def test_a_stream_is_found_again_after_redis_lost_its_data(upstream, replicate):
    fleet = await replicate({"up": await upstream()})
    client = await fleet.connect(HANDSHAKE)
    first = await fleet.pin(client, 0).listen()
    fleet.redis.kill()
    await fleet.sees_redis(False)
    await fleet.redis.start()
    await fleet.sees_redis(True)
    # A session has one stream, or it would hear each notice twice.
    await fleet.pin(client, 1).listen()
    await until(lambda: first.done())
