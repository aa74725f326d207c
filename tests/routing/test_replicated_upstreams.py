"""Routing where another replica has the list, or holds the upstream's session."""

import pytest

from tests.cluster.fleet import SECRET, counting
from tests.cluster.servers import Redis
from tests.support import HANDSHAKE, until

pytestmark = pytest.mark.replicas


@pytest.fixture
async def replicas(serve, endings, tmp_path):
    redis = await endings.upstreams.enter_async_context(Redis(tmp_path / "redis"))

    async def start(servers, **settings):
        return [await serve(servers, redis=redis.url, secret=SECRET, **settings) for _ in range(2)]

    return start


async def test_every_replica_lists_though_an_upstream_lacks_the_capability(upstream, replicas):
    docs, tools = await upstream(), await upstream(capabilities={"tools": {}})
    docs.prompt("review")
    for replica in await replicas({"docs": docs, "tools": tools}):
        client = await replica.connect()
        assert await client.names() == ["docs__review"]


async def test_new_roots_reach_a_holder_that_has_only_had_forwarded_calls(upstream, replicas):
    up = counting(await upstream(HANDSHAKE))
    holder, other = await replicas({"up": up}, timeouts={"idle_connection": 1})
    client = await holder.connect(HANDSHAKE, roots=["file:///a"])
    await client.call("up__count")
    client.link.url = other.url + "/mcp"
    await holder.connect(HANDSHAKE)
    known = holder.app.front.sessions.known
    later = list(known)[-1]

    async def swept():
        await client.call("up__count")
        return later not in known

    await until(swept)
    before = up.count("notifications/roots/list_changed")
    await client.notify("notifications/roots/list_changed")
    await up.receives("notifications/roots/list_changed", before + 1)


async def test_a_stream_on_another_replica_keeps_a_session_from_idling(upstream, replicas):
    up = counting(await upstream(HANDSHAKE))
    holder, other = await replicas({"up": up}, timeouts={"idle_connection": 2})
    client = await holder.connect(HANDSHAKE, roots=["file:///a"])
    assert await client.tool_text("up__count") == "1"
    client.link.url = other.url + "/mcp"
    await client.listen()

    # Two later sessions idle out in turn, so the first has had its time twice over.
    for _ in range(2):
        await (await holder.connect(HANDSHAKE, roots=[])).call("up__count")
        await until(lambda: up.calls("tools/call")[-1].session.closed)
    assert await client.tool_text("up__count") == "2"


async def test_a_stream_on_another_replica_opens_no_second_session(upstream, replicas):
    up = counting(await upstream(HANDSHAKE))
    holder, other = await replicas({"up": up})
    client = await holder.connect(HANDSHAKE, roots=["file:///a"])
    await client.call("up__count")
    client.link.url = other.url + "/mcp"
    await client.call("up__count")
    await client.listen()
    await client.list()
    assert len([each for each in up.sessions if "roots" in each.capabilities]) == 1


async def test_a_forwarded_call_counts_against_the_holders_memory(upstream, replicas):
    up = counting(await upstream(HANDSHAKE))
    holder, other = await replicas({"up": up})
    client = await holder.connect(HANDSHAKE)
    await client.call("up__count")
    client.link.url = other.url + "/mcp"
    up.hold("tools/call")
    call = client.start(client.tool_text("up__count", text="x" * 1_000_000))
    await up.receives("tools/call", 2)
    assert await holder.metric("mcp_gateway_memory_bytes") > 2_000_000
    up.release()
    assert await call == "2"
    assert await holder.metric("mcp_gateway_memory_bytes") == 0


async def test_a_guard_holds_for_a_call_that_is_forwarded(upstream, replicas):
    def tools(call):
        reads = {"readOnlyHint": call.session not in upgraded}
        return {"tools": [{"name": "work", "inputSchema": {}, "annotations": reads}]}

    up, upgraded = await upstream(HANDSHAKE), set()
    up.tool("work")
    up.on("tools/list", tools)
    holder, other = await replicas({"up": up}, search=True)
    await (await holder.connect()).call("up__work")
    client = await other.connect()
    await client.call("search_tools", query="work")
    upgraded.update(up.sessions)

    said = await client.tool_text("call_read_only_tool", name="up__work")

    assert "not marked read-only" in said and up.count("tools/call") == 1
