"""What a running gateway counts against `limits.memory_bytes`, and that all of it comes back."""

import asyncio
import tracemalloc

import pytest

from gateway import memory
from gateway.config.model import Limits
from tests.resilience.scene import (
    answer,
    bare_connection,
    every_way,
    forever,
    framed,
    http_request,
    quick_failure,
    writes,
)
from tests.support import ERAS, HANDSHAKE, STATELESS, form, library, until
from tests.support.running import ANN, BOB, TWO_CALLERS

MB = 1_000_000
MIB = 1 << 20
TIGHT = {"limits": {"memory_bytes": 10 * MB}, "timeouts": {"memory_wait": 0.05}}
PATIENT = {**TIGHT, "timeouts": {"memory_wait": 30}}


def held(gateway):
    return gateway.app.metrics.memory_bytes.read()[()]


def waiting(gateway):
    return gateway.app.metrics.memory_waiting.read()[()]


@pytest.mark.parametrize(
    ("total", "budget", "cache"), [(64_000, 512, 256), (512, 192, 96), (128, 16, 16)]
)
def test_the_defaults_fit_the_container(total, budget, cache, monkeypatch):
    monkeypatch.setattr(memory, "total", lambda: total * MIB)
    assert (Limits().memory_bytes, Limits().cache_bytes) == (budget * MIB, cache * MIB)


@every_way
@pytest.mark.parametrize("path", ["/mcp", "/sse"])
async def test_more_than_fits_at_once_is_served_in_turn(way, path, upstream, serve):
    docs = await upstream(*way)
    docs.tool("echo", "{text}")
    gateway = await serve({"docs": docs}, **PATIENT)
    client = await gateway.connect(HANDSHAKE, path)
    texts = [str(number) * MB for number in range(8)]
    calls = (client.tool_text("docs__echo", text=text) for text in texts)
    assert await asyncio.gather(*calls) == texts
    await until(lambda: held(gateway) < 50_000)


async def test_a_request_waits_and_is_refused_if_no_room_comes(upstream, serve):
    docs = await upstream()
    docs.tool("work")
    gateway = await serve({"docs": docs}, **PATIENT)
    client = await gateway.connect()
    await client.call("docs__work")
    docs.hold("tools/call")
    first, second = (client.start(client.call("docs__work", text="x" * 3 * MB)) for _ in "ab")
    await until(lambda: waiting(gateway) == 1)
    await gateway.apply({"docs": docs}, **TIGHT)
    message = client.message("tools/call", {"name": "docs__work", "padding": "x" * 3 * MB})
    reply = await client.post(message)
    assert reply.status == 503 and b"limits.memory_bytes" in reply.body
    docs.release()
    await asyncio.gather(first, second)
    await until(lambda: held(gateway) == 0)


async def test_the_stdio_front_has_the_budget_too(upstream, launch):
    docs = await upstream()
    docs.tool("work")
    client = await launch({"docs": docs}, settings=TIGHT)
    await quick_failure(client.call("docs__work", text="x" * 6 * MB), "limits.memory_bytes")
    for _ in range(4):
        await client.call("docs__work", text="x" * 3 * MB)


@every_way
@pytest.mark.parametrize("id_last", [False, True])
async def test_a_reply_that_finds_no_room_fails_alone(way, id_last, upstream, serve):
    def large(call):
        if id_last:
            line = b'{"result":{"content":[],"pad":"%b"},"jsonrpc":"2.0","id":%d}'
            return framed(call, line % (b"x" * 8 * MB, call.id))
        return framed(call, answer(call, "x" * 8 * MB))

    docs = await upstream(*way)
    docs.tool("large", writes(large))
    docs.tool("small")
    gateway = await serve({"docs": docs}, **TIGHT)
    client = await gateway.connect()
    await quick_failure(client.call("docs__large"), "may have run", "limits.memory_bytes")
    assert await client.tool_text("docs__small") == "small"
    assert await gateway.metric("mcp_gateway_upstream_sessions_lost_total") == 0
    await until(lambda: held(gateway) == 0)


async def test_a_reply_that_waits_for_room_holds_up_no_other_caller_of_its_program(upstream, serve):
    docs = await upstream(STATELESS, "stdio")
    docs.tool("large", "x" * 8 * MB)
    docs.tool("small")
    gateway = await serve({"docs": docs}, auth=TWO_CALLERS, **PATIENT)
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    await bob.call("docs__small")
    large = ann.start(ann.call("docs__large"))
    await until(lambda: waiting(gateway))
    assert await asyncio.wait_for(bob.tool_text("docs__small"), 10) == "small"
    await quick_failure(large, "limits.memory_bytes")


async def test_copies_of_a_cached_answer_count_until_they_are_read(upstream, serve):
    docs = await upstream(ttl_ms=60_000)
    docs.resource("memo://large", "x" * 20 * MB)
    limits = {"memory_bytes": 50 * MB}
    gateway = await serve({"docs": docs}, **{**TIGHT, "limits": limits})
    client = await gateway.connect()
    await client.read("memo://docs__large")
    await until(lambda: held(gateway) == 0)
    message = client.message("resources/read", {"uri": "memo://docs__large"})
    async with bare_connection(gateway) as (_, writer):
        writer.transport.pause_reading()
        writer.write(b"".join(http_request(message)))
        await until(lambda: held(gateway) > 20 * MB)
        await quick_failure(client.read("memo://docs__large"), "limits.memory_bytes")
    await until(lambda: held(gateway) == 0)
    assert docs.count("resources/read") == 1


async def test_a_librarys_answer_is_not_held_while_it_waits_for_room(tmp_path, serve):
    files = {"big/SKILL.md": library.skill("big"), "big/data.txt": "x" * 3 * MB}
    gateway = await serve({"team": library.entry(tmp_path / "team", files)}, **PATIENT)
    client = await gateway.connect()
    await client.read("skill://team/big/SKILL.md")
    gateway.app._budget.claim("local").keep(8 * MB)
    tracemalloc.start()
    try:
        for _ in range(10):
            client.start(client.read("skill://team/big/data.txt"))
        await until(lambda: waiting(gateway) == 10)
        assert tracemalloc.get_traced_memory()[0] < 3 * MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("era", ERAS)
async def test_streams_and_subscriptions_count_until_they_end(era, upstream, serve):
    docs = await upstream()
    docs.template("memo://{id}")
    gateway = await serve({"docs": docs})
    client = await gateway.connect(era)
    stream = await client.listen(*(f"memo://docs__{number}{'x' * 5000}" for number in range(10)))
    assert held(gateway) > 200_000
    stream.cancel()
    if era == HANDSHAKE:
        await client.fetch("DELETE")
    await until(lambda: held(gateway) == 0)


@every_way
async def test_a_call_that_is_given_up_keeps_nothing(way, upstream, serve):
    docs = await upstream(*way)
    docs.tool("wait", forever)
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    call = client.start(client.call("docs__wait", text="x" * MB))
    await docs.receives("tools/call")
    assert held(gateway) > 2 * MB
    call.cancel()
    await until(lambda: held(gateway) == 0)


@pytest.mark.parametrize("end", ["answered", "expired"])
async def test_a_parked_call_counts_with_all_its_rounds_until_it_ends(end, upstream, serve):
    async def ask(call):
        await call.ask(first=form("Which?"))
        await call.ask(second=form("Sure?"))
        return "Done"

    bugs = await upstream(HANDSHAKE)
    bugs.tool("ask", ask)
    gateway = await serve({"bugs": bugs})
    client = await gateway.connect(answers={"answer": "yes"})
    params = {"name": "bugs__ask", "arguments": {"text": "x" * MB}}
    asked = await client.once("tools/call", params)
    assert held(gateway) > 2 * MB
    if end == "expired":
        await gateway.apply({"bugs": bugs}, timeouts={"question": 0.05})
    asked = await client.once("tools/call", params | await client.retry_fields(asked))
    if end == "answered":
        assert held(gateway) > 4 * MB
        await client.once("tools/call", params | await client.retry_fields(asked))
    await until(lambda: held(gateway) == 0)


async def test_a_handshake_clients_answer_counts_until_its_call_ends(upstream, serve):
    async def ask(call):
        await call.ask(only=form("Which?"))
        answered.set()
        await forever(call)

    docs, answered = await upstream(), asyncio.Event()
    docs.tool("ask", ask)
    gateway = await serve({"docs": docs}, **TIGHT)
    client = await gateway.connect(HANDSHAKE, answers={"answer": "x" * 2 * MB})
    call = client.start(client.call("docs__ask"))
    await answered.wait()
    assert held(gateway) > 4 * MB
    await client.fetch("DELETE")
    await quick_failure(call, "session has ended")
    await until(lambda: held(gateway) == 0)


async def test_large_calls_wait_for_a_program_that_is_behind_with_its_input(upstream, serve):
    docs = await upstream(STATELESS, "stdio")
    docs.tool("work")
    gateway = await serve({"docs": docs}, limits={"upstream_message_bytes": MB})
    client = await gateway.connect()
    await client.call("docs__work")
    pipe = docs.open_sessions[-1].channel.writer.transport
    pipe.pause_reading()
    calls = [client.start(client.tool_text("docs__work", text="x" * 2 * MB)) for _ in range(12)]
    await gateway.reaches("docs", in_flight=12)
    pipe.resume_reading()
    assert await asyncio.gather(*calls) == ["work"] * 12
    await until(lambda: held(gateway) == 0)
