"""A harmless deviation neither marks a server down nor costs its session."""

import asyncio
import sys
from functools import partial

import pytest
from aiohttp import web

from tests.bends import BENDS
from tests.bends.sessions import (
    DISCOVER,
    refuses_newer_capabilities,
    refuses_newer_revisions,
    second_get_gets_400,
)
from tests.support import (
    ANN,
    BOB,
    HANDSHAKE,
    STATELESS,
    TWO_CALLERS,
    RpcError,
    failure,
    form,
    until,
)


@pytest.mark.parametrize("body", ["Oops", RpcError(-32603)])
async def test_a_passing_500_does_not_fix_the_era(upstream, serve, body):
    async def both_eras(request, message):
        if message.get("method") == "initialize":
            result = {"protocolVersion": HANDSHAKE, "capabilities": {}}
            return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})
        return await fails_once(request, message) if "id" in message else web.Response(status=202)

    docs = await upstream(STATELESS)
    docs.refuse(500, body, method=DISCOVER, times=1)
    fails_once, docs.intercept = docs.intercept, both_eras

    await (await serve({"docs": docs})).reaches("docs", state="up", era="stateless")


async def test_a_shared_session_declares_what_the_server_accepts(upstream, serve):
    async def ask(call):
        return (await call.ask(name=form("Who?")))["name"]["content"]["answer"]

    docs = await upstream(HANDSHAKE)
    refuses_newer_capabilities(docs)
    docs.tool("ask", ask)
    gateway = await serve({"docs": docs.entry(isolation="shared")})
    client = await gateway.connect(answers={"answer": "Ada"})

    assert await client.tool_text("docs__ask") == "Ada"
    declared = docs.calls("tools/call")[0].capabilities
    assert (declared["elicitation"], declared["sampling"]) == ({}, {})


async def test_a_server_that_refuses_only_the_revision_can_still_ask(upstream, serve):
    docs = await upstream("2025-06-18")
    refuses_newer_revisions(docs)
    docs.asks_once()
    client = await (await serve({"docs": docs})).connect(answers={"ticket": "7"})

    assert await client.tool_text("docs__triage") == "Triage 7"


async def test_a_refused_greeting_is_reported_in_the_servers_first_words(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.on("initialize", lambda call: RpcError(-32602, f"No {call.params['protocolVersion']}"))

    status = await (await serve({"docs": docs})).status("docs")

    assert status["state"] == "down"
    assert f"No {HANDSHAKE}" in status["last_error"]


async def stays_in_its_session(docs, gateway, disturbance):
    """`disturbance` counts how often the server has bent its rule."""
    docs.tool("plain")
    client = await gateway.connect()
    await client.call("docs__plain")
    before = disturbance()
    await until(lambda: disturbance() > before + 2)
    await client.call("docs__plain")

    first, second = docs.calls("tools/call")
    assert first.session is second.session
    status = await gateway.status("docs")
    assert (status["state"], status["last_error"]) == ("up", None)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        *((200, f'{{"jsonrpc": "2.0", "id": ID, "result": {each}}}') for each in ("[]", "null")),
        *((status, "No such method") for status in (202, 400, 403, 404, 500)),
    ],
)
async def test_an_odd_answer_to_a_ping_shows_life(upstream, serve, status, body):
    pings = []

    async def intercept(request, message):
        if message.get("method") != "ping":
            return None
        pings.append(message)
        return web.Response(status=status, text=body.replace("ID", str(message["id"])))

    docs = await upstream(HANDSHAKE, intercept=intercept)
    gateway = await serve({"docs": docs}, timeouts={"health_check": 0.02})

    await stays_in_its_session(docs, gateway, lambda: len(pings))


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_a_subscription_may_be_answered_with_an_array(upstream, serve, transport):
    docs = await upstream(HANDSHAKE, transport)
    docs.resource("note://board")
    docs.on("resources/subscribe", [])
    client = await (await serve({"docs": docs})).connect(HANDSHAKE)

    assert await client.request("resources/subscribe", {"uri": "note://docs__board"}) == {}
    assert docs.count("resources/subscribe") == 1


async def test_a_refused_second_stream_costs_no_session_and_is_tried_again(upstream, serve):
    docs = await upstream(HANDSHAKE)
    second_get_gets_400(docs)
    gateway = await serve({"docs": docs}, timeouts={"retry_max": 0.05})

    await stays_in_its_session(
        docs, gateway, lambda: sum(each.method == "GET" for each in docs.http_requests)
    )

    docs.intercept = None
    await docs.watched()


async def test_progress_on_the_get_stream_extends_the_deadline(upstream, serve, clock):
    finished = asyncio.Event()

    async def build(call):
        await finished.wait()
        return "Built"

    docs = await upstream(HANDSHAKE)
    docs.tool("build", build)
    client = await (await serve({"docs": docs.entry(call_timeout=60)})).connect()
    params = {"name": "docs__build", "_meta": {"progressToken": "mine"}}
    building = client.start(client.request("tools/call", params))
    call = await docs.receives("tools/call")
    await until(lambda: call.session.channel)

    for step in range(5):
        clock.advance(40)
        report = {"progressToken": call.meta["progressToken"], "progress": step}
        call.session.notify("notifications/progress", report)
        await client.hears("progress")
    assert not (await asyncio.wait([building], timeout=0.12))[0]
    finished.set()

    assert (await building)["content"][0]["text"] == "Built"


async def test_cookies_stay_within_one_callers_session(serve, endings, referee):
    docs = await BENDS["pinned-by-cookie"].start(referee)
    endings.upstreams.push_async_callback(docs.stop)
    entry = docs.entry(headers={"Cookie": "tenant=ours"})
    gateway = await serve({"docs": entry}, auth=TWO_CALLERS)

    for key in (ANN, BOB):
        assert await (await gateway.connect(key=key)).tool_text("docs__plain") == "plain"

    ann, bob = docs.calls("tools/call")
    assert ann.session is not bob.session
    for call in (ann, bob):
        sent = set(call.headers["Cookie"].split("; "))
        assert sent == {"tenant=ours", "other=1", f"node={call.session.id}"}


@pytest.mark.parametrize("sharing", ["stateless", "no session id", "isolation"])
async def test_a_connection_for_all_callers_keeps_no_callers_cookie(upstream, serve, sharing):
    async def sign_in(request, message):
        if message.get("params", {}).get("name") != "login":
            return None
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": {"content": []}}
        return web.json_response(reply, headers={"Set-Cookie": "user=ann"})

    revision = STATELESS if sharing == "stateless" else HANDSHAKE
    docs = await upstream(revision, session_ids=sharing != "no session id", intercept=sign_in)
    docs.tool("login")
    docs.tool("who")
    entry = docs.entry(isolation="shared" if sharing == "isolation" else "caller")
    gateway = await serve({"docs": entry}, auth=TWO_CALLERS)

    await (await gateway.connect(key=ANN)).call("docs__login")
    await (await gateway.connect(key=BOB)).call("docs__who")

    assert "Cookie" not in docs.calls("tools/call")[0].headers


async def test_a_cookie_from_the_sse_stream_goes_with_its_posts(upstream, serve):
    docs = await upstream("2024-11-05", "sse")
    docs.tool("plain")
    docs._front._pump = partial(docs._front._pump, headers={"Set-Cookie": "node=b; Path=/"})

    await (await (await serve({"docs": docs})).connect()).call("docs__plain")

    assert docs.calls("tools/call")[0].headers["Cookie"] == "node=b"


async def test_a_get_stream_is_reopened_after_the_pause_that_it_asks_for(upstream, serve):
    opened = []

    async def short_stream(request, message):
        if request.method != "GET":
            return None
        opened.append(asyncio.get_running_loop().time())
        return web.Response(text="retry: 1000\n\n", content_type="text/event-stream")

    await serve({"docs": await upstream(HANDSHAKE, intercept=short_stream)})

    await until(lambda: len(opened) > 1)
    assert opened[1] - opened[0] >= 0.99


@pytest.mark.parametrize("transport", ["stdio", "sse"])
async def test_a_reloaded_size_limit_holds_on_open_connections(upstream, serve, transport):
    docs = await upstream(HANDSHAKE, transport)
    docs.tool("large", "x" * 100_000)
    gateway = await serve({"docs": docs}, limits={"upstream_message_bytes": 50_000})
    client = await gateway.connect()
    await client.list("tools")

    await gateway.apply({"docs": docs}, limits={"upstream_message_bytes": 200_000})
    assert len(await client.tool_text("docs__large")) == 100_000
    assert len(docs.sessions) == 1

    await gateway.apply({"docs": docs}, limits={"upstream_message_bytes": 50_000})
    assert "over the limit of 50,000" in (await failure(client.call("docs__large"))).message


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems always use Unicode")
async def test_text_that_the_locale_lacks_marks_a_program_down_at_once(
    upstream, spawn, monkeypatch
):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    docs = await upstream(HANDSHAKE, "stdio")

    status = await (await spawn({"docs": docs.entry(env={"OWNER": "Zoë"})})).status("docs")

    assert status["state"] == "down"
    assert "encoding (ascii)" in status["last_error"]


async def test_an_unforeseen_error_at_the_start_marks_a_server_down(upstream, serve, monkeypatch):
    def broken(*args, **kwargs):
        raise RuntimeError("Nobody expected this")

    docs = await upstream(HANDSHAKE, "stdio")
    monkeypatch.setattr("gateway.upstream.transports.stdio.child_environment", broken)

    status = await (await serve({"docs": docs})).status("docs")

    assert status["state"] == "down"
    assert "RuntimeError" in status["last_error"]
