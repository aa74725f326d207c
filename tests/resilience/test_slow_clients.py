"""Clients that are slow or go away hold little, delay nobody and leave nothing behind."""

import asyncio
import gc

import pytest

from gateway.downstream.handshake_sessions.session import ClientSession
from tests.resilience.scene import (
    at_once,
    bare_connection,
    ended,
    every_way,
    forever,
    http_request,
    linux,
)
from tests.support import HANDSHAKE, STATELESS, until


def gateways_tasks():
    code = (task.get_coro().cr_code for task in asyncio.all_tasks())
    return sorted(each.co_qualname for each in code if "/gateway/" in each.co_filename)


@every_way
@pytest.mark.parametrize(
    ("revision", "path"), [(STATELESS, "/mcp"), (HANDSHAKE, "/mcp"), (HANDSHAKE, "/sse")]
)
async def test_a_client_that_disconnects_mid_call_leaves_nothing(
    way, revision, path, upstream, serve
):
    docs = await upstream(*way)
    docs.everywhere("wait", forever)
    docs.resource("memo://notes")
    gateway = await serve({"docs": docs})
    await (await gateway.connect()).read("memo://docs__notes")
    before = gateways_tasks()
    client = await gateway.connect(revision, path)
    await client.listen()
    # A session outlives its connections, and so do its tool calls.
    tool = (revision, path) != (HANDSHAKE, "/mcp")
    client.start(client.call("docs__wait") if tool else client.get("docs__wait"))
    call = await docs.receives("tools/call" if tool else "prompts/get")
    await client.close()
    await until(lambda: call.cancelled)
    await gateway.reaches("docs", in_flight=0)
    await until(lambda: all(gateways_tasks().count(t) <= before.count(t) for t in gateways_tasks()))


async def test_sessions_that_are_never_ended_leave_one_process_and_no_memory(upstream, serve):
    def sessions_in_memory():
        gc.collect()
        return {each.id for each in gc.get_objects() if type(each) is ClientSession} - others

    others = set()
    others = sessions_in_memory()
    docs = await upstream(HANDSHAKE, "stdio")
    docs.resource("memo://notes")
    gateway = await serve({"docs": docs}, timeouts={"idle_connection": 0.4})
    for _ in range(3):
        client = await gateway.connect(HANDSHAKE, roots=["file:///work"])
        await client.listen("memo://docs__notes")
        await client.close()
    assert docs.count("resources/subscribe") == 3
    # One process stays, to supply lists and notices.
    await until(lambda: sum(not ended(session.process["pid"]) for session in docs.sessions) == 1)
    await until(lambda: not any(session.subscriptions for session in docs.open_sessions))
    await until(lambda: not sessions_in_memory())


async def test_slow_writers_delay_nobody_and_are_told_the_time_out(steady, serve):
    gateway = await serve({"steady": steady}, timeouts={"slow_client": 0.5})
    client = await gateway.connect()
    head, body = http_request(client.message("prompts/get", {"name": "steady__echo"}))
    async with bare_connection(gateway) as (reader, writer):
        writer.write(head + body[:10])
        assert await client.text("steady__echo") == "steady"
        reply = await asyncio.wait_for(reader.readuntil(b"}}"), 10)
    assert reply.startswith(b"HTTP/1.1 408") and b"timeouts.slow_client" in reply


async def test_a_body_that_is_announced_as_too_large_is_refused_unread(steady, serve):
    gateway = await serve({"steady": steady})
    message = (await gateway.connect()).message("prompts/list")
    async with bare_connection(gateway) as (reader, writer):
        writer.write(http_request(message, **{"Content-Length": 2**40})[0])
        assert b" 413 " in await asyncio.wait_for(reader.readline(), 3)


async def test_a_reader_that_falls_behind_is_cut_off_and_delays_nobody(upstream, serve, caplog):
    docs = await upstream(HANDSHAKE, "stdio")
    docs.tool("quick")
    docs.tool("chatty", forever)
    gateway = await serve({"docs": docs}, limits={"stream_backlog_bytes": 500_000})
    client = await gateway.connect()
    message = client.message("tools/call", {"name": "docs__chatty", "_meta": {"progressToken": 1}})
    async with bare_connection(gateway) as (_, writer):
        writer.transport.pause_reading()
        writer.write(b"".join(http_request(message)))
        call = await docs.receives("tools/call")
        # The kernel's buffers take some megabytes before the gateway holds any.
        for step in range(200):
            call.progress(step, message="x" * 200_000)
            with at_once():
                assert await client.tool_text("docs__quick") == "quick"
            if call.cancelled:
                break
    assert call.cancelled and "limits.stream_backlog_bytes" in caplog.text


async def test_a_reader_that_keeps_up_is_not_cut_off_by_a_burst(upstream, serve):
    def burst(call):
        call.progress(1, message="x" * 20_000)
        call.progress(2)
        return "done"

    docs = await upstream(HANDSHAKE, "stdio")
    docs.tool("burst", burst)
    client = await (await serve({"docs": docs}, limits={"stream_backlog_bytes": 10_000})).connect()
    await client.request("tools/call", {"name": "docs__burst", "_meta": {"progressToken": 1}})
    assert len(client.heard("progress")) == 2


@linux
async def test_a_client_that_never_reads_its_answer_is_let_go(steady, serve):
    steady.tool("large", lambda call: "x" * 12_000_000)
    gateway = await serve({"steady": steady}, timeouts={"slow_client": 0.3})
    message = (await gateway.connect()).message("tools/call", {"name": "steady__large"})
    connections = gateway.app._server._server
    async with bare_connection(gateway) as (_, writer):
        writer.transport.pause_reading()
        writer.write(b"".join(http_request(message)))
        await steady.receives("tools/call")
        assert connections.connections
        await until(lambda: not connections.connections)


async def test_a_child_that_stops_reading_is_sent_a_bounded_amount(upstream, serve):
    docs = await upstream(STATELESS, "stdio")
    docs.tool("work")
    gateway = await serve(
        {"docs": docs}, limits={"memory_bytes": "20MB"}, timeouts={"memory_wait": 0.1}
    )
    client = await gateway.connect()
    await client.call("docs__work")
    docs.open_sessions[-1].channel.writer.transport.pause_reading()
    calls = [client.start(client.call("docs__work", text="x" * 1_000_000)) for _ in range(20)]
    done, _ = await asyncio.wait(calls, timeout=10, return_when=asyncio.FIRST_COMPLETED)
    assert "limits.memory_bytes" in done.pop().exception().message
