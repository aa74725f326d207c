"""What comes between a client and the gateway: path prefixes, read limits and lost connections."""

import asyncio
import json
from urllib.parse import urljoin, urlsplit

import aiohttp
import pytest

from tests.support import ANN, BOB, HANDSHAKE, STATELESS, TWO_CALLERS, form, until
from tests.support.wire import events

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


# Where an HTTP+SSE client is told to post


def as_java_resolves(base, reference):
    """`URI.resolve` follows RFC 2396, in which even an empty path replaces the last segment."""
    return urljoin(urljoin(base, "."), reference)


async def pings(gateway, path, resolve, prefix=""):
    """Whether a ping posted to the resolved URL is answered. A proxy takes `prefix` off paths."""
    async with aiohttp.ClientSession() as http, http.get(gateway.url + path) as stream:
        arriving = events(stream)
        _, reference = await anext(arriving)
        url = urlsplit(resolve(reference.decode()))
        assert url.path.startswith(f"{prefix}/"), "The proxy would not pass this on"
        target = f"{gateway.url}{url.path.removeprefix(prefix)}?{url.query}"
        async with http.post(target, json=PING) as posted:
            assert posted.status == 202, await posted.text()
        return json.loads((await anext(arriving))[1])["id"] == 1


@pytest.mark.parametrize("prefix", ["", "/team/gw"])
@pytest.mark.parametrize("path", ["/sse", "/sse/", "/servers/docs/sse", "/sse?servers=docs"])
async def test_the_message_url_resolves_under_an_unknown_prefix(path, prefix, upstream, serve):
    gateway, public = await serve({"docs": await upstream()}), f"https://gw.example{prefix}"
    for resolve in (
        lambda reference: urljoin(public + path, reference),
        lambda reference: as_java_resolves(public + path, reference),
        # The Java SDK resolves against its base URL, not against the stream's.
        lambda reference: as_java_resolves(f"{public}/", reference),
    ):
        assert await pings(gateway, path, resolve, prefix)


@pytest.mark.parametrize("path", ["/sse", "/servers/docs/sse"])
async def test_with_a_public_url_it_resolves_against_the_bare_host(path, upstream, serve):
    listen = {"public_url": "https://gw.example/team/gw"}
    gateway = await serve({"docs": await upstream()}, listen=listen)
    behind = "/team/gw"
    assert await pings(gateway, path, lambda to: as_java_resolves("https://gw.example", to), behind)
    assert await pings(gateway, path, lambda to: urljoin(gateway.url + path, to))


# A proxy's limit on silence


@pytest.fixture
def ticks(monkeypatch):
    """The pauses that the keep-alive timer takes, each of which lasts until `await step()`."""
    from gateway.downstream.transports.http import exchanges

    asleep = asyncio.Queue()

    class Paced:
        @staticmethod
        async def sleep(seconds):
            woken = asyncio.Event()
            asleep.put_nowait((seconds, woken))
            await woken.wait()

    async def step():
        seconds, woken = await asleep.get()
        woken.set()
        await until(lambda: not asleep.empty())
        return seconds

    monkeypatch.setattr(exchanges, "asyncio", Paced)
    return step


@pytest.mark.parametrize("revision", [HANDSHAKE, STATELESS])
async def test_a_slow_call_is_never_silent_for_longer_than_keep_alive(
    revision, ticks, upstream, serve
):
    docs = await upstream()
    docs.tool("slow")
    client = await (await serve({"docs": docs})).connect(revision)
    docs.hold("tools/call")
    message = client.message("tools/call", {"name": "docs__slow"})
    headers = client.link._headers(message, None)

    async def post():
        return await client.link.http.post(client.link.url, json=message, headers=headers)

    # It arrives at the worst moment: just after the timer has gone to sleep.
    posting = client.start(post())
    await docs.receives("tools/call")
    for _ in range(2):
        silent = 0
        while silent < 15:
            silent += await ticks()
        assert silent == 15
        response = await asyncio.wait_for(asyncio.shield(posting), 10)
        assert await asyncio.wait_for(response.content.readuntil(b"\n\n"), 10)
    docs.release()
    assert b'"slow"' in await response.read()


async def test_initialize_is_kept_alive_while_its_one_server_starts(upstream, serve):
    docs = await upstream(HANDSHAKE, "stdio")
    docs.tool("echo")
    docs.hold("initialize")
    gateway = await serve({"docs": docs}, wait=False, timeouts={"keep_alive": 0.02})
    client = await gateway.connect(HANDSHAKE, "/servers/docs/mcp", initialize=False)
    greeting = client.start(client.initialize())
    await until(lambda: client.link.session_id)
    assert not greeting.done()
    docs.release()
    await greeting
    assert await client.tool_text("echo") == "echo"


async def test_an_initialize_that_fails_gives_no_session(serve):
    gateway = await serve({"gone": {"command": "no-such-program-anywhere"}})
    client = await gateway.connect(HANDSHAKE, "/servers/gone/mcp", initialize=False)
    params = {"protocolVersion": HANDSHAKE, "capabilities": {}}
    reply = await client.link.send(client.message("initialize", params))
    assert "error" in reply.messages[0]
    assert "Mcp-Session-Id" not in reply.headers


# A connection that drops during a tool call


async def dropped(client, docs, batch=False):
    """Sends a call of `docs__work`, and closes its connection once the tool runs."""
    message = client.message("tools/call", {"name": "docs__work"})
    posting = client.start(client.link.send([message] if batch else message))
    call = await docs.receives("tools/call")
    posting.cancel()
    await asyncio.wait([posting])
    # The gateway has seen the connection close by the time that it answers on another.
    await client.request("ping")
    return message["id"], call


@pytest.fixture
async def docs(upstream):
    docs = await upstream(HANDSHAKE, "stdio")
    docs.go, docs.finished = asyncio.Event(), []

    async def work(call):
        await docs.go.wait()
        docs.finished.append(await docs.last_step(call) if docs.last_step else "done")
        return "done"

    docs.last_step = None
    docs.tool("work", work)
    docs.tool("echo")
    return docs


@pytest.mark.parametrize(("revision", "batch"), [(HANDSHAKE, False), ("2025-03-26", True)])
async def test_the_tool_runs_to_its_end(revision, batch, docs, serve):
    gateway = await serve({"docs": docs})
    client = await gateway.connect(revision)
    _, call = await dropped(client, docs, batch)
    # On stdio, a cancellation would have arrived before this call.
    await client.call("docs__echo")
    assert not call.cancelled
    docs.go.set()
    await until(lambda: docs.finished == ["done"])
    await gateway.reaches("docs", in_flight=0)


async def test_its_question_goes_to_the_sessions_stream(docs, serve):
    async def ask(call):
        return (await call.ask(it=form("Which?")))["it"]["content"]["answer"]

    docs.last_step = ask
    client = await (await serve({"docs": docs})).connect(HANDSHAKE, answers={"answer": "7"})
    await client.listen()
    await dropped(client, docs)
    docs.go.set()
    await until(lambda: docs.finished == ["7"])


@pytest.mark.parametrize("end", ["cancellation", "DELETE", "revocation", "stop"])
async def test_it_can_still_be_ended(end, docs, serve):
    settings = {"auth": TWO_CALLERS, "timeouts": {"grace": 0}}
    gateway = await serve({"docs": docs}, **settings)
    client = await gateway.connect(HANDSHAKE, key=BOB)
    id, call = await dropped(client, docs)
    if end == "cancellation":
        await client.notify("notifications/cancelled", {"requestId": id})
    elif end == "DELETE":
        await client.link.fetch("DELETE")
    elif end == "revocation":
        settings["auth"] = {"keys": {"ann": {"key": ANN, "admin": True}}}
        await gateway.apply({"docs": docs}, **settings)
    else:
        await gateway.close()
    await until(lambda: call.cancelled or call.session.closed)


async def test_it_ends_at_its_deadline(docs, serve):
    gateway = await serve({"docs": docs.entry(call_timeout=1)})
    _, call = await dropped(await gateway.connect(HANDSHAKE), docs)
    await until(lambda: call.cancelled)
