"""What a request, a client or a pause leaves behind when it has ended."""

import asyncio
import gc
import logging

import pytest
from aiohttp import web

from gateway.protocol.call import Call
from tests.support import ERAS, HANDSHAKE, RpcError, failure, until


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("ours", ERAS)
@pytest.mark.parametrize("theirs", ERAS)
async def test_no_request_waits_for_the_collector(ours, theirs, upstream, serve, no_collector):
    docs = await upstream(theirs)
    docs.everywhere("fine", "Fine")
    docs.everywhere("broken", RpcError(-32000, "Broken"))
    client = await (await serve({"docs": docs})).connect(ours)
    for _ in range(3):
        await client.get("docs__fine", mark="uncollected")
        await client.request("resources/read", {"uri": "memo://docs__fine", "mark": "uncollected"})
        await failure(client.call("docs__broken", mark="uncollected"))
        await failure(client.get("nobody__fine", mark="uncollected"))
    await client.list()

    calls = [each for each in gc.get_objects() if type(each) is Call]
    assert [call.method for call in calls if call.params.keys() & {"mark", "arguments"}] == []


async def test_expired_reads_make_room_before_the_cache_is_full(upstream, serve, clock):
    docs = await upstream(ttl_ms=1000, scope="public")
    docs.template("memo://{id}", "x" * 100_000)
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    for number in range(40):
        await client.read(f"memo://docs__{number}")
        clock.advance(2)
    assert 100_000 < await gateway.metric("mcp_gateway_cache_bytes") < 1_500_000


async def test_a_client_that_leaves_during_a_reload_keeps_no_subscription(upstream, serve):
    docs = await upstream()
    docs.resource("https://example.com/a")
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    stream = await client.listen("https://example.com/a", kinds=())
    listed = docs.count("resources/list")
    docs.hold("resources/list")
    await gateway.apply({"docs": docs.entry(max_queued=77)})
    await docs.receives("resources/list", listed + 1)
    stream.cancel()
    await until(lambda: not docs.subscriptions)

    docs.release()
    await client.read("https://example.com/a")

    assert not gateway.app.router.subscriptions.listeners


async def test_unsubscribing_from_a_frozen_server_is_no_failure(upstream, serve, caplog):
    docs = await upstream()
    docs.template("memo://{id}")
    gateway = await serve({"docs": docs}, timeouts={"connect": 0.3})
    client = await gateway.connect(HANDSHAKE)
    await client.listen("memo://docs__1", "memo://docs__2")
    given_up = asyncio.Event()

    async def freeze(request, message):
        try:
            await asyncio.Future()
        finally:
            given_up.set()

    docs.intercept = freeze
    await client.request("resources/unsubscribe", {"uri": "memo://docs__1"})
    await given_up.wait()
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []


async def test_an_idle_server_is_checked_again_after_its_pause(upstream, serve, clock):
    docs = await upstream(capabilities={"prompts": {}})
    docs.prompt("review")
    gateway = await serve({"docs": docs}, timeouts={"health_check": 0.05})
    client = await gateway.connect()
    await client.list()
    docs.refuse(429, method="prompts/get", headers={"Retry-After": "60"})
    await failure(client.get("docs__review"))

    docs.refuse(500)
    clock.advance(61)

    await gateway.reaches("docs", state="down")


async def test_checks_stop_using_the_token_of_a_caller_who_has_gone(upstream, serve, clock):
    docs = await upstream()
    entry = docs.entry(forward_headers={"X-Token": "X-Token"})
    gateway = await serve({"docs": entry}, timeouts={"health_check": 0.05, "retry_max": 0.1})
    client = await gateway.connect(headers={"X-Token": "anns"})
    await client.list()
    tokens = []

    async def note(request, message):
        tokens.append(request.headers.get("X-Token"))
        return web.Response(status=500)

    docs.intercept = note
    await client.list()
    await gateway.reaches("docs", state="down")
    await failure(client.get("docs__review"))
    clock.advance(3600)
    tokens.clear()

    await until(lambda: tokens[-3:] == [None] * 3)
