"""What `/status`, the console's data and the metrics say while things go wrong."""

import asyncio
import json

import pytest

from gateway.telemetry.records import activity
from tests.support import ANN, BOB, TWO_CALLERS, RpcError, failure, text, until

FETCHED = "mcp_client_operation_duration_seconds_count"


@pytest.fixture
async def docs(upstream):
    docs = await upstream()
    docs.prompt("review", "Review {code}", required=["code"])
    docs.tool("breaks", RpcError(-32001, "The quota is used up"))
    docs.tool("works")
    return docs


async def data(gateway):
    return json.loads((await gateway.get("/console/data"))[1])


async def test_an_upstream_that_answers_with_errors_is_failing_until_it_stops(docs, serve):
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    await failure(client.call("docs__breaks"))
    assert not (await gateway.status("docs"))["failing"]
    for _ in range(9):
        await failure(client.call("docs__breaks"))

    whole = await gateway.status()
    status = whole["upstreams"]["docs"]
    assert (status["state"], status["failing"], status["errors"]) == ("up", True, 10)
    assert status["error_codes"] == {"-32001": 10}
    assert status["last_error"] == "failed tools/call: The quota is used up (-32001)"
    assert 0 <= whole["now"] - status["last_error_at"] < 60
    assert await gateway.metric("mcp_gateway_upstream_failing") == 1
    assert await gateway.metric("mcp_gateway_upstream_errors_total", code="-32001") == 10

    for _ in range(6):
        await client.call("docs__works")
    assert not (await gateway.status("docs"))["failing"]


@pytest.mark.parametrize("answer", [RpcError(-32602, "No database"), {"prompts": 5}])
async def test_an_upstream_whose_list_fails_is_failing(docs, upstream, serve, clock, answer):
    docs.on("prompts/list", answer)
    gateway = await serve({"docs": docs, "other": await upstream()})
    await (await gateway.connect()).list()
    status = await gateway.status("docs")
    assert status["failing"]
    assert 0 < status["errors"] <= status["requests"]
    assert status["last_error"]
    clock.advance(301)
    assert not (await gateway.status("docs"))["failing"]


async def test_clients_mistakes_and_tools_own_errors_are_not_the_upstreams(docs, serve):
    docs.tool("picky", RpcError(-32602, "No such colour"))
    docs.tool("sorry", {"content": [text("no")], "isError": True})
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    await client.list("tools")
    for _ in range(5):
        await failure(client.call("docs__picky"))
        await client.call("docs__sorry")
    docs.on("tools/call", RpcError(-32603, "Unknown tool"))
    for _ in range(10):
        await failure(client.call("docs__typo"))
    status = await gateway.status("docs")
    assert (status["failing"], status["errors"], status["tool_errors"]) == (False, 0, 5)
    assert (await data(gateway))["totals"]["errors"] == 0


@pytest.mark.parametrize("ever_up", [True, False])
async def test_a_dead_upstream_has_no_more_errors_than_requests(docs, serve, ever_up):
    if not ever_up:
        await docs.stop()
    gateway = await serve({"docs": docs})
    await docs.stop()
    client = await gateway.connect()
    for _ in range(5):
        await failure(client.list())
        await failure(client.get("docs__review", code="x"))
        await failure(client.read("memo://docs/notes"))

    status, totals = await gateway.status("docs"), (await data(gateway))["totals"]
    assert 10 <= status["errors"] <= status["requests"] == await gateway.metric(FETCHED)
    assert await gateway.metric("mcp_gateway_upstream_errors_total") == status["errors"]
    assert status["latency"] is None
    assert 10 <= totals["errors"] <= totals["requests"] == 15

    await docs.start()
    await gateway.reaches("docs", state="up", failing=False)


@pytest.mark.parametrize("seconds", [1.05, 45])
async def test_latency_is_what_calls_took(docs, serve, clock, seconds):
    docs.tool("slow", lambda call: clock.advance(seconds) or "done")
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    for _ in range(5):
        await client.call("docs__slow")
    latency = (await gateway.status("docs"))["latency"]
    assert seconds <= latency["p50"] <= latency["p95"] < seconds + 0.6
    name = "mcp_gateway_upstream_latency_seconds"
    assert await gateway.metric(name, percentile="p95") == pytest.approx(seconds, abs=0.6)


@pytest.mark.parametrize("gives_up", [False, True])
async def test_the_wait_for_a_slow_list_is_no_overhead(docs, serve, clock, gives_up):
    gateway = await serve({"docs": docs}, timeouts={"list_wait": 100})
    client = await gateway.connect()
    docs.hold("prompts/list")
    listing = client.start(client.list())
    await docs.receives("prompts/list")
    clock.advance(30)
    listing.cancel() if gives_up else docs.release()
    await asyncio.wait([listing])

    async def own_time():
        return (await data(gateway))["own_time"]

    assert (await until(own_time))["max"] < 10
    assert await gateway.metric("mcp_gateway_overhead_seconds_sum") < 10


async def test_calls_over_a_rate_limit_are_counted_and_shown(docs, serve):
    limit = {"rate_limit": {"requests": 2, "per": "1h"}}
    gateway = await serve({"docs": docs}, auth=TWO_CALLERS | limit)
    client = await gateway.connect(key=BOB)
    for _ in range(9):
        await client.post(client.message("tools/call", {"name": "docs__works"}))
    await gateway.get("/status", headers={})

    shown = await data(gateway)
    assert shown["totals"] == {"requests": 9, "errors": 0, "rate_limited": 7, "refused": 1}
    [entry] = shown["latest_failures"]
    assert (entry["caller"], entry["reason"], entry["count"]) == ("bob", "rate_limited", 7)
    labels = {"code": "429", "mcp_method_name": "tools/call"}
    assert await gateway.metric("mcp_gateway_errors_total", **labels) == 7
    assert await gateway.metric("mcp_gateway_requests_total") == 9


async def test_the_most_used_names_and_latest_failures_hold_no_arguments(docs, serve):
    docs.asks_once()
    gateway = await serve({"docs": docs}, auth=TWO_CALLERS)
    client = await gateway.connect(key=ANN, answers={"ticket": "private"})
    for _ in range(3):
        await client.get("docs__review", code="private")
    await failure(client.get("docs__review", other="private"))
    await client.call("docs__triage")
    await failure(client.get("docs__revew"))

    shown = await data(gateway)
    assert [(x["kind"], x["name"], x["uses"], x["failures"]) for x in shown["most_used"]] == [
        ("prompt", "docs__review", 4, 1),
        ("tool", "docs__triage", 1, 0),
    ]
    assert [x["reason"] for x in shown["latest_failures"]] == ["unknown_name", "missing_argument"]
    assert "private" not in json.dumps(shown)


async def test_endless_names_take_bounded_memory_and_leave_the_popular(docs, serve, monkeypatch):
    monkeypatch.setattr(activity, "MOST_NAMES", 10)
    docs.on("resources/read", RpcError(-32603, "no"))
    gateway = await serve({"docs": docs})
    client = await gateway.connect(path="/servers/docs/mcp")
    for _ in range(2):
        await client.call("works")
    for number in range(60):
        await failure(client.read(f"memo://{number}/{'x' * 2000}"))

    shown = await data(gateway)
    assert shown["most_used"][0]["name"] == "works"
    assert len(shown["most_used"]) <= 10
    assert len(shown["latest_failures"]) == 50
    assert max(len(each["name"]) for each in shown["latest_failures"]) < 300


async def test_a_setting_that_waits_for_a_restart_is_named_until_it_is_taken_back(serve):
    gateway = await serve({})
    for listen, waiting in (({"port": 1}, ["listen.port"]), ({}, [])):
        await gateway.apply({}, listen=listen)
        assert (await gateway.status())["config"]["waiting_for_restart"] == waiting
        assert await gateway.metric("mcp_gateway_config_restart_needed") == len(waiting)


async def test_a_server_that_lacks_a_variable_is_missing_and_a_disabled_one_is_not(docs, spawn):
    unset = docs.entry(headers={"X-Key": "${NO_SUCH_VARIABLE}"})
    gateway = await spawn({"docs": docs, "gh": unset, "off": docs.entry(disabled=True)})
    assert (await gateway.status())["missing_servers"] == ["gh"]
    assert await gateway.metric("mcp_gateway_config_missing_servers") == 1


async def test_the_page_learns_how_clients_must_connect(serve):
    gateway = await serve({}, auth=TWO_CALLERS, listen={"public_url": "https://gw.example.com"})
    me = json.loads((await gateway.get("/console/me"))[1])
    assert (me["auth"], me["public_url"]) == (True, "https://gw.example.com")
