"""What traffic through a gateway does to its metrics."""

import asyncio

import pytest

from tests.support import ERAS, REVISIONS, STATELESS, RpcError, failure, messages, text, until

SERVED = "mcp_server_operation_duration_seconds"
FETCHED = "mcp_client_operation_duration_seconds"
OVERHEAD = "mcp_gateway_overhead_seconds"
ERRORS = "mcp_gateway_errors_total"
GET = {"mcp_method_name": "prompts/get"}


@pytest.fixture
async def docs(upstream):
    docs = await upstream()
    docs.prompt("review", "Review {code}", required=["code"])
    docs.prompt("plain")
    return docs


async def errors(gateway):
    return {
        tuple(each.labels[label] for label in ("code", "source", "upstream", "mcp_method_name")): (
            each.value
        )
        for each in await gateway.samples()
        if each.name == ERRORS and each.value
    }


async def test_requests_are_counted_by_method_revision_and_upstream(docs, serve):
    gateway = await serve({"docs": docs})
    for times, revision in enumerate(REVISIONS, 1):
        client = await gateway.connect(revision)
        for _ in range(times):
            await client.get("docs__plain")
    for times, revision in enumerate(REVISIONS, 1):
        assert (
            await gateway.metric(f"{SERVED}_count", mcp_protocol_version=revision, **GET) == times
        )
    assert await gateway.metric(f"{FETCHED}_count", upstream="docs", **GET) == 15
    assert await gateway.metric(f"{OVERHEAD}_count", **GET) == 15
    assert await errors(gateway) == {}


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize("method", ["prompts/get", "prompts/list"])
async def test_an_upstreams_time_is_not_overhead(docs, serve, clock, revision, method):
    async def slowly(call):
        clock.advance(3)
        return await docs.usual(call)

    gateway = await serve({"docs": docs})
    client = await gateway.connect(revision)
    await client.get("docs__plain")
    docs.on(method, slowly)
    await client.request(method, {"name": "docs__plain"} if method == "prompts/get" else None)
    assert await gateway.metric(f"{SERVED}_sum", mcp_method_name=method) >= 3
    assert await gateway.metric(f"{FETCHED}_sum", mcp_method_name=method) >= 3
    assert 0 < await gateway.metric(f"{OVERHEAD}_sum", mcp_method_name=method) < 2


@pytest.mark.parametrize("theirs", ERAS)
async def test_the_time_that_a_person_takes_to_answer_is_nobodys(upstream, serve, clock, theirs):
    bugs = await upstream(theirs)
    bugs.asks_once()
    gateway = await serve({"bugs": bugs})
    client = await gateway.connect("2025-11-25", answers={})

    def thinks(question):
        clock.advance(20)
        return {"action": "accept", "content": {"ticket": "BUG-1"}}

    client.answer = thinks
    assert await client.text("bugs__triage") == "Triage BUG-1"
    assert await gateway.metric(f"{OVERHEAD}_sum", **GET) < 10
    assert await gateway.metric(f"{FETCHED}_sum", **GET) < 10


@pytest.mark.parametrize("revision", ERAS)
async def test_each_error_is_counted_once_with_its_code_and_source(docs, serve, revision):
    docs.prompt("breaks", RpcError(-32603, "no"))
    docs.prompt("odd", RpcError(4711, "no"))
    docs.tool("fails", {"content": [text("no")], "isError": True})
    gateway = await serve({"docs": docs})
    client = await gateway.connect(revision)
    for name in ("nobody__x", "docs__review", "docs__breaks", "docs__odd"):
        await failure(client.get(name))
    await client.call("docs__fails")
    assert await errors(gateway) == {
        ("-32602", "client", "", "prompts/get"): 1,
        ("-32602", "client", "docs", "prompts/get"): 1,
        ("-32603", "upstream", "docs", "prompts/get"): 1,
        ("other", "upstream", "docs", "prompts/get"): 1,
        ("tool_error", "upstream", "docs", "tools/call"): 1,
    }


@pytest.mark.parametrize("revision", ERAS)
async def test_text_that_is_not_an_error_flag_is_no_tool_error(docs, serve, revision):
    result = {"content": [text('"isError":true')], "structuredContent": {"isError": True}}
    docs.tool("quotes", result | {"isError": False})
    gateway = await serve({"docs": docs})
    await (await gateway.connect(revision)).call("docs__quotes")
    assert await errors(gateway) == {}


async def test_a_body_that_is_not_json_and_a_foreign_origin_are_counted(docs, serve):
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    await client.post(b"{")
    await client.post(client.message("prompts/list"), {"Origin": "https://elsewhere.example"})
    assert await gateway.metric(ERRORS, code="-32700", source="client") == 1
    assert await gateway.metric("mcp_gateway_http_refusals_total", status="403") == 1


@pytest.mark.parametrize("revision", ERAS)
async def test_invented_names_codes_and_revisions_add_no_series(docs, serve, revision):
    docs.prompt("odd", lambda call: RpcError(int(call.arguments["code"]), "no"))
    gateway = await serve({"docs": docs})
    client = await gateway.connect(revision)

    async def series_after(numbers):
        for n in numbers:
            await failure(client.request(f"invented/{n}"))
            await client.notify(f"notifications/invented{n}")
            await failure(client.get(f"docs__invented{n}"))
            await failure(client.get(f"invented{n}__x"))
            await failure(client.get("docs__odd", code=str(5000 + n)))
            await gateway.get(f"/servers/invented{n}/mcp")
            stranger = await gateway.connect(STATELESS)
            stranger.revision = f"20{n + 30}-01-01"
            stranger.referee = type("Absent", (), {"judge": lambda *_: None})()
            await stranger.post(stranger.message("prompts/list"))
        return {(each.name, *each.labels.values()) for each in await gateway.samples()}

    first = await series_after(range(2))
    assert await series_after(range(2, 22)) == first
    assert "invented" not in str(first)


async def test_cache_hits_and_misses_are_counted(docs, serve, clock):
    docs.ttl_ms, docs.scope = 60_000, "public"
    gateway = await serve({"docs": docs})
    client = await gateway.connect()

    async def counts():
        name, labels = "mcp_gateway_cache_requests_total", {"mcp_method_name": "prompts/list"}
        return [await gateway.metric(name, result=result, **labels) for result in ("hit", "miss")]

    await client.list()
    hits, misses = await counts()
    await client.list()
    await client.list()
    assert await counts() == [hits + 2, misses]
    clock.advance(61)
    await client.list()
    assert await counts() == [hits + 2, misses + 1]
    assert await gateway.metric("mcp_gateway_cache_bytes") > 0


async def test_an_upstream_that_goes_away_shows_as_down_then_stale_then_missing(
    docs, upstream, serve, clock
):
    gateway = await serve({"docs": docs, "other": await upstream()})
    client = await gateway.connect()
    await client.list()
    assert await gateway.metric("mcp_gateway_upstream_up") == 2
    await docs.stop()
    await client.list()
    await gateway.reaches("docs", state="down")
    assert await gateway.metric("mcp_gateway_upstream_up") == 1
    clock.advance(301)
    await client.list()
    degraded = "mcp_gateway_degraded_lists_total"
    assert await gateway.metric(degraded, upstream="docs", reason="stale") == 1
    assert await gateway.metric(degraded, upstream="docs", reason="missing") == 1
    await failure(client.get("docs__plain"))
    assert await gateway.metric(ERRORS, code="-32603", source="upstream", upstream="docs") == 1


async def test_calls_in_flight_queues_and_streams_rise_and_fall(docs, serve):
    gateway = await serve({"docs": docs.entry(max_in_flight=2)})
    client = await gateway.connect()
    await client.get("docs__plain")

    async def gauges_are(*expected):
        names = ("upstream_in_flight", "upstream_queued", "open_streams")
        return tuple([await gateway.metric(f"mcp_gateway_{name}") for name in names]) == expected

    listening = await client.listen()
    docs.hold("prompts/get")
    calls = [client.start(client.get("docs__plain")) for _ in range(3)]
    await until(lambda: gauges_are(2, 1, 1))
    docs.release()
    listening.cancel()
    await asyncio.gather(*calls)
    await until(lambda: gauges_are(0, 0, 0))


async def test_an_upstreams_oddities_are_counted(docs, serve):
    docs.prompt("empty", messages())
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    await client.get("docs__empty")
    docs.entries["prompts"].append({"description": "no name"})
    await client.list()
    await docs.watched()
    docs.changed()
    assert await gateway.metric("mcp_gateway_empty_prompts_total", upstream="docs") == 1
    assert await gateway.metric("mcp_gateway_dropped_entries_total", reason="malformed") >= 1
    await until(lambda: gateway.metric("mcp_gateway_upstream_notices_total", upstream="docs"))


async def test_a_rejected_reload_shows_until_the_file_is_fixed(docs, spawn):
    gateway = await spawn({"docs": docs}, timeouts={"config_poll": 0.05})

    async def reload_ok_is(value):
        return await gateway.metric("mcp_gateway_config_reload_ok") == value

    assert await reload_ok_is(1)
    gateway.config_file.write_text("{")
    await until(lambda: reload_ok_is(0))
    gateway.write_config({"manual": docs})
    await until(lambda: reload_ok_is(1))
    assert await gateway.metric("mcp_gateway_config_reloads_total", result="failure") >= 1
    assert await gateway.metric("mcp_gateway_config_reloads_total", result="success") == 1
    up = [each.labels for each in await gateway.samples() if each.name == "mcp_gateway_upstream_up"]
    assert up == [{"upstream": "manual"}]
