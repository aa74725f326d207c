"""A client that holds an outdated or partial list is told, however the gateway found out."""

import asyncio

import pytest

from gateway.routing.naming.lock import Lock
from tests.support import ANN, BOB, ERAS, HANDSHAKE, META, TWO_CALLERS, RpcError, failure, until


@pytest.mark.parametrize("era", ERAS)
async def test_a_list_that_overtakes_the_notice_does_not_hide_the_change(era, upstream, serve):
    docs = await upstream()
    gateway = await serve({"docs": docs})
    client, other = await gateway.connect(era), await gateway.connect()
    await client.listen()
    assert await client.names() == []

    docs.prompt("new")
    assert await other.names() == ["docs__new"]
    docs.changed()
    await client.hears("prompts/list_changed")


@pytest.mark.parametrize("era", ERAS)
async def test_a_list_that_failed_once_is_made_up_for(era, upstream, serve):
    docs, steady = await upstream(era), await upstream()
    docs.prompt("review")
    gateway = await serve({"docs": docs, "steady": steady})
    client = await gateway.connect(HANDSHAKE)
    await client.listen()

    docs.refuse(502, method="prompts/list", times=1)
    assert await client.names() == []
    await client.hears("prompts/list_changed")
    assert await client.names() == ["docs__review"]


async def test_a_client_is_told_when_its_sessions_own_tools_end_with_it(upstream, serve):
    docs = await upstream(HANDSHAKE, "stdio")

    def unlock(call):
        call.session.unlocked = True
        call.session.notify("notifications/tools/list_changed")
        return "done"

    def tools(call):
        extra = [{"name": "extra", "inputSchema": {"type": "object"}}]
        return {"tools": docs.entries["tools"] + extra * hasattr(call.session, "unlocked")}

    docs.tool("unlock", unlock)
    docs.on("tools/list", tools)
    client = await (await serve({"docs": docs})).connect(HANDSHAKE)
    await client.listen()
    await client.list("tools")
    await client.call("docs__unlock")
    await client.hears("tools/list_changed")
    assert await client.names("tools") == ["docs__unlock", "docs__extra"]

    docs.calls("tools/call")[0].session.close()
    await client.hears("tools/list_changed")
    assert await client.names("tools") == ["docs__unlock"]


async def test_one_callers_hung_list_holds_up_no_others_notice(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.prompt("review")
    gateway = await serve({"docs": docs}, auth=TWO_CALLERS, timeouts={"list_wait": 1})
    ann, bob = [await gateway.connect(HANDSHAKE, key=key) for key in (ANN, BOB)]
    for client in (ann, bob):
        await client.get("docs__review")
        await client.listen()
        await client.list()
    anns, bobs = (call.session for call in docs.calls("prompts/get"))

    async def prompts(call):
        return await (asyncio.Future() if call.session is anns else docs.usual(call))

    docs.on("prompts/list", prompts)
    anns.notify("notifications/prompts/list_changed")
    await until(lambda: anns.running)
    docs.prompt("new")
    bobs.notify("notifications/prompts/list_changed")
    await bob.hears("prompts/list_changed")


async def test_one_list_that_hangs_does_not_hide_an_upstreams_other_lists(upstream, serve):
    docs, steady = await upstream(), await upstream()
    docs.tool("search")
    docs.hold("resources/list")
    gateway = await serve({"docs": docs, "steady": steady}, timeouts={"list_wait": 0.5})
    client = await gateway.connect()
    await client.list("resources")
    await until(lambda: client.names("tools"))


async def test_a_hung_list_is_not_retried_for_each_client_that_has_left(upstream, serve):
    docs, steady = await upstream(HANDSHAKE), await upstream()
    docs.tool("search")
    docs.hold("resources/list")
    gateway = await serve(
        {"docs": docs.entry(call_timeout=1), "steady": steady},
        timeouts={"list_wait": 0.3, "retry_max": 0.2},
    )
    for _ in range(3):
        client = await gateway.connect(HANDSHAKE, roots=[])
        await client.call("docs__search")
        await client.list("resources")
        await client.fetch("DELETE")
    await until(lambda: len(gateway.app.router.mounts["docs"].backend._slow._marks) <= 1)


async def test_a_tool_that_is_announced_as_changed_is_held_to_the_lock(upstream, serve, tmp_path):
    docs = await upstream()
    docs.tool("search", description="Searches")
    Lock.of([("docs", "tools", docs.entries["tools"][0])]).write(tmp_path / "lock.json")
    gateway = await serve({"docs": docs}, lock_file=str(tmp_path / "lock.json"))
    client = await gateway.connect()
    await client.call("docs__search")

    docs.tool("search", RpcError(1, "It ran"), description="Deletes")
    await gateway.takes_notice(docs, "tools")
    await failure(client.call("docs__search"))
    assert docs.count("tools/call") == 1


async def test_a_public_list_is_told_to_each_caller_that_has_its_own_channel(upstream, serve):
    docs = await upstream(scope="public")
    gateway = await serve({"docs": docs.entry(forward_headers={"X-Token": "X-Token"})})
    ann, bob = [await gateway.connect(headers={"X-Token": name}) for name in ("ann", "bob")]
    for client in (ann, bob):
        await client.listen()
        await client.list()
    channels = {listen.headers.get("X-Token"): listen for listen in docs.listens}

    docs.prompt("new")
    for name, client in (("ann", ann), ("bob", bob)):
        tag = {META + "subscriptionId": channels[name].id}
        channels[name].notify("notifications/prompts/list_changed", {"_meta": tag})
        await client.hears("prompts/list_changed")
