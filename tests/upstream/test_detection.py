"""Finding out an upstream's era and transport."""

import asyncio

import pytest
from aiohttp import web

from tests.support import (
    ANN,
    BOB,
    ERAS,
    HANDSHAKE,
    STATELESS,
    TWO_CALLERS,
    RpcError,
    failure,
    until,
)

QUICK = {"retry_max": 0.05}


async def served(serve, docs, entry=None, **settings):
    docs.prompt("review")
    gateway = await serve({"docs": entry or docs}, **settings)
    assert await (await gateway.connect()).text("docs__review") == "review"
    return await gateway.status("docs")


def methods(docs):
    return [call.method for call in docs.received]


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_a_result_means_stateless_and_is_remembered(upstream, serve, transport):
    docs = await upstream(STATELESS, transport, ttl_ms=60_000)

    assert (await served(serve, docs))["era"] == "stateless"
    assert methods(docs)[0] == "server/discover"
    assert (docs.count("server/discover"), docs.count("initialize")) == (1, 0)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, RpcError(-32600, "Missing session")),
        (200, RpcError(-32601, "Method not found")),
        (200, RpcError(-32602, "Invalid params")),
        (400, ""),
        (404, "<html>Not found</html>"),
        (406, "Not acceptable"),
        (202, ""),
    ],
)
async def test_any_other_answer_means_handshake(upstream, serve, status, body):
    docs = await upstream("2025-06-18")
    docs.refuse(status, body, method="server/discover")

    found = await served(serve, docs)

    assert (found["era"], found["revision"], found["transport"]) == (
        "handshake",
        "2025-06-18",
        "http",
    )


@pytest.mark.parametrize(
    ("status", "body"),
    [
        *((status, "") for status in (401, 403, 408, 429, 500, 502, 503)),
        *((400, RpcError(code)) for code in (-32020, -32021)),
        (
            400,
            RpcError(-32022, "Unsupported", {"supported": ["2099-01-01"], "requested": STATELESS}),
        ),
    ],
)
async def test_these_answers_do_not_fix_the_era(upstream, serve, status, body):
    docs = await upstream()
    docs.refuse(status, body, method="server/discover", times=2)
    gateway = await serve({"docs": docs}, timeouts=QUICK)

    await gateway.reaches("docs", state="up", era="stateless")

    # Handshake servers refuse an unknown method with these two, so a greeting is worth a try.
    assert docs.count("initialize") == (2 if status in (403, 500) else 0)


@pytest.mark.parametrize("status", [400, 404, 405])
async def test_a_refused_initialize_leads_to_http_sse(upstream, serve, status):
    async def refuse_posts(request, message):
        if (request.method, request.path) == ("POST", "/sse"):
            return web.Response(status=status)
        return None

    docs = await upstream("2024-11-05", "sse", intercept=refuse_posts)

    assert (await served(serve, docs))["transport"] == "sse"


@pytest.mark.parametrize(("status", "body"), [(400, RpcError(-32022)), (401, ""), (500, "")])
async def test_other_refusals_of_initialize_do_not_lead_to_http_sse(upstream, serve, status, body):
    docs = await upstream(HANDSHAKE)
    docs.refuse(status, body, method="initialize")
    gateway = await serve({"docs": docs})

    assert (await gateway.status("docs"))["state"] == "down"
    assert "GET" not in {request.method for request in docs.http_requests}


async def test_a_program_that_writes_its_error_as_text_gets_initialize(upstream, serve):
    async def unknown(call):
        call.outlet.send({"jsonrpc": "2.0", "id": call.id, "error": "Unknown method"})
        await asyncio.Future()

    docs = await upstream("2024-11-05", "stdio")
    docs.on("server/discover", unknown)

    assert (await served(serve, docs))["era"] == "handshake"


async def test_a_stdio_server_that_ignores_the_probe_gets_initialize(upstream, serve):
    docs = await upstream("2024-11-05", "stdio")
    docs.hold("server/discover")

    assert (await served(serve, docs, timeouts={"probe_silence": 0.05}))["era"] == "handshake"
    assert len(docs.sessions) == 1


async def test_a_stateless_stdio_server_that_is_slow_to_answer_stays_stateless(upstream, serve):
    async def after_initialize(call):
        await docs.receives("initialize")
        return await docs.usual(call)

    docs = await upstream(STATELESS, "stdio")
    docs.on("server/discover", after_initialize)

    assert (await served(serve, docs, timeouts={"probe_silence": 0.05}))["era"] == "stateless"


@pytest.mark.parametrize("dies_at_next_message", [False, True])
async def test_a_stdio_server_that_dies_of_the_probe_is_not_probed_again(
    upstream, serve, dies_at_next_message
):
    def initialize(call):
        if call.session is docs.sessions[0]:
            call.session.close()
        return docs.usual(call)

    docs = await upstream("2024-11-05", "stdio")
    docs.hold("server/discover")
    docs.on("initialize", initialize)
    if not dies_at_next_message:
        docs.on("server/discover", lambda call: call.session.close())

    assert (await served(serve, docs, timeouts={"probe_silence": 0.05}))["era"] == "handshake"
    assert docs.count("server/discover") == 1
    assert len(docs.sessions) == 2


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_the_protocol_setting_skips_detection(upstream, serve, transport):
    docs = await upstream("2025-03-26", transport)

    await served(serve, docs, docs.entry(protocol="2025-03-26"))

    assert docs.count("server/discover") == 0
    assert docs.received[0].params["protocolVersion"] == "2025-03-26"


async def test_an_unknown_revision_is_reported(upstream, serve):
    docs = await upstream(HANDSHAKE)
    hello = {"protocolVersion": "1999-01-01", "capabilities": {}, "serverInfo": {}}
    docs.on("initialize", hello)

    status = await (await serve({"docs": docs})).status("docs")

    assert status["state"] == "down"
    assert "1999-01-01" in status["last_error"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(("before", "after"), [ERAS, ERAS[::-1]])
async def test_the_era_is_detected_again_when_it_stops_working(
    upstream, serve, before, after, transport
):
    docs = await upstream(before, transport)
    docs.prompt("review")
    gateway = await serve({"docs": docs}, timeouts=QUICK)
    client = await gateway.connect()
    await client.get("docs__review")

    await docs.restart(after)

    async def works():
        reply = await client.post(client.message("prompts/get", {"name": "docs__review"}))
        return "result" in reply.messages[-1]

    await until(works)
    assert (await gateway.status("docs"))["revision"] == after


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("status", [401, 403, 429])
async def test_with_forwarded_headers_a_refusal_concerns_one_caller(upstream, serve, era, status):
    async def guard(request, message):
        if request.headers.get("Authorization") != "Bearer good":
            return web.Response(status=status, headers={"Retry-After": "60"})
        return None

    tickets = await upstream(era, intercept=guard)
    tickets.prompt("triage")
    entry = tickets.entry(forward_headers={"X-Token": "Authorization"})
    gateway = await serve({"tickets": entry}, auth=TWO_CALLERS, wait=False)
    ann = await gateway.connect(key=ANN, headers={"X-Token": "Bearer good"})
    bob = await gateway.connect(key=BOB, headers={"X-Token": "Bearer bad"})

    for _ in range(2):
        error = await failure(bob.get("tickets__triage"))
        assert error.code == -32603
        assert str(status) in error.message
        assert (await gateway.status("tickets"))["state"] != "down"
        assert await ann.text("tickets__triage") == "triage"

    await ann.listen()
    await ann.list()
    await tickets.watched()
    tickets.prompt("close")
    tickets.changed()
    assert await ann.hears("prompts/list_changed")
