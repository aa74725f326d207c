import asyncio

import pytest

from tests.support import ANN, BOB, ERAS, HANDSHAKE, META, STATELESS, RpcError, until

QUICK = {"retry_max": 0.05}


@pytest.fixture(params=ERAS)
async def docs(request, upstream):
    docs = await upstream(request.param, ttl_ms=3_600_000)
    docs.everywhere("old", "text")
    return docs


async def listening(gateway, docs, *args, key=None, **options):
    client = await gateway.connect(*args, key=key)
    await client.listen(**options)
    for kind in ("prompts", "tools", "resources", "resourceTemplates"):
        await client.list(kind)
    await docs.watched()
    return client


async def lists(client, name):
    return name in await client.names()


@pytest.mark.parametrize("kind", ["prompts", "tools", "resources"])
async def test_a_change_reaches_clients_of_both_eras(docs, serve, kind):
    gateway = await serve({"docs": docs})
    old = await listening(gateway, docs, HANDSHAKE)
    new = await listening(gateway, docs, STATELESS, id=7)

    docs.everywhere("new", "text")
    docs.changed(kind)

    await old.hears(f"{kind}/list_changed")
    assert (await new.hears(f"{kind}/list_changed"))["_meta"][META + "subscriptionId"] == 7
    assert len(await old.names(kind)) == len(await new.names(kind)) == 2


async def test_a_new_template_is_a_change_of_resources(docs, serve):
    client = await listening(await serve({"docs": docs}), docs)

    docs.template("memo://notes/{id}")
    docs.changed("resources")

    await client.hears("resources/list_changed")
    assert await client.names("resourceTemplates") == ["memo://docs__notes/{id}"]


async def test_a_changed_description_is_a_change(docs, serve):
    client = await listening(await serve({"docs": docs}), docs)

    docs.prompt("old", description="Reworded")
    docs.changed()

    await client.hears("prompts/list_changed")
    assert (await client.list())["prompts"][0]["description"] == "Reworded"


async def test_a_stateless_client_hears_only_what_it_asked_for(docs, serve):
    gateway = await serve({"docs": docs})
    witness = await listening(gateway, docs)
    client = await listening(gateway, docs, kinds=["tools"])
    assert client.heard("subscriptions/acknowledged")[0]["notifications"] == {
        "toolsListChanged": True
    }

    docs.everywhere("new", "text")
    docs.changed("prompts")
    await witness.hears("prompts/list_changed")
    docs.changed("tools")

    await client.hears("tools/list_changed")
    assert client.heard("prompts/list_changed") == []


async def test_a_notice_without_a_difference_is_not_passed_on(docs, serve):
    client = await listening(await serve({"docs": docs}), docs)
    docs.received.clear()

    docs.changed("prompts")
    await docs.receives("prompts/list")
    await client.list()
    docs.tool("new")
    docs.changed("tools")

    await client.hears("tools/list_changed")
    assert client.heard("prompts/list_changed") == []


async def test_a_server_that_announces_a_change_at_each_listing_causes_no_loop(docs, serve):
    async def restless(call):
        docs.changed("prompts")
        return await docs.usual(call)

    client = await listening(await serve({"docs": docs}), docs)
    docs.on("prompts/list", restless)
    docs.received.clear()

    docs.changed("prompts")
    await docs.receives("prompts/list", 2)
    for _ in range(50):
        await client.tool_text("docs__old")

    assert docs.count("prompts/list") < 10
    assert client.heard("prompts/list_changed") == []


async def test_with_nobody_listening_a_notice_only_invalidates(docs, serve):
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    await client.list()
    await docs.watched()
    docs.received.clear()

    docs.prompt("new")
    await gateway.takes_notice(docs)
    await client.list("tools")

    assert docs.count("prompts/list") == 0
    assert await client.names() == ["docs__old", "docs__new"]


async def test_a_client_that_lists_first_after_a_notice_does_not_hide_it_from_others(docs, serve):
    gateway = await serve({"docs": docs})
    listener, eager = await listening(gateway, docs), await gateway.connect()
    docs.received.clear()
    docs.changed()
    await docs.receives("prompts/list")
    await eager.list()

    docs.prompt("new")
    docs.changed()
    await until(lambda: lists(eager, "docs__new"))

    assert await listener.hears("prompts/list_changed")


async def test_a_broken_channel_invalidates_and_is_opened_again(docs, serve):
    client = await listening(await serve({"docs": docs}, timeouts=QUICK), docs)

    docs.prompt("missed")
    docs.break_channels()
    await client.hears("prompts/list_changed")
    assert await lists(client, "docs__missed")

    await docs.watched()
    docs.prompt("heard")
    docs.changed()
    await client.hears("prompts/list_changed")
    assert await lists(client, "docs__heard")


async def test_a_refused_channel_is_absent_and_not_broken(docs, serve):
    docs.offers_channel = False
    gateway = await serve({"docs": docs.entry(cache_ttl=3600)}, timeouts=QUICK)
    client = await gateway.connect()

    def attempts():
        gets = [each for each in docs.http_requests if each.method == "GET"]
        return len(gets) + docs.count("subscriptions/listen")

    await until(attempts)
    await client.list()
    docs.prompt("new")
    for _ in range(50):
        assert await client.names() == ["docs__old"]

    assert attempts() == 1
    assert (await gateway.status("docs"))["state"] == "up"


async def test_no_stateless_channel_is_opened_without_list_changed(upstream, serve):
    docs = await upstream(capabilities={"prompts": {}})
    client = await (await serve({"docs": docs})).connect()
    await client.listen()
    await client.list()

    assert docs.count("subscriptions/listen") == 0


async def test_the_channel_takes_no_place_among_the_calls_in_flight(docs, serve):
    client = await listening(await serve({"docs": docs.entry(max_in_flight=1)}), docs)

    assert await client.text("docs__old") == "text"


@pytest.mark.parametrize("path", ["/servers/docs/mcp", "/mcp?servers=docs"])
async def test_a_narrow_client_hears_only_of_its_own_upstreams(docs, upstream, serve, path):
    other = await upstream()
    gateway = await serve({"docs": docs, "other": other})
    witness = await listening(gateway, other)
    client = await listening(gateway, docs, HANDSHAKE, path)

    other.prompt("new")
    other.changed("prompts")
    await witness.hears("prompts/list_changed")
    docs.tool("new")
    docs.changed("tools")

    await client.hears("tools/list_changed")
    assert client.heard("prompts/list_changed") == []


async def test_a_client_that_comes_while_notices_are_pending_hears_the_next_change(docs, serve):
    async def first_is_slow(call):
        result = await docs.usual(call)
        if docs.count("prompts/list") == 1:
            await slow.wait()
        return result

    async def change(name):
        docs.prompt(name)
        await gateway.takes_notice(docs)

    gateway, slow = await serve({"docs": docs}), asyncio.Event()
    await listening(gateway, docs)
    docs.received.clear()
    docs.on("prompts/list", first_is_slow)
    await change("a")
    await docs.receives("prompts/list")
    await change("b")
    newcomer = await listening(gateway, docs)

    await change("c")
    slow.set()

    assert await newcomer.hears("prompts/list_changed")


async def test_a_change_that_a_caller_cannot_see_is_not_told(docs, serve):
    auth = {"keys": {"ann": {"key": ANN}, "bob": {"key": BOB, "deny": ["docs__secret"]}}}
    gateway = await serve({"docs": docs}, auth=auth)
    ann, bob = [await listening(gateway, docs, key=key) for key in (ANN, BOB)]

    docs.prompt("secret")
    docs.changed("prompts")
    await ann.hears("prompts/list_changed")
    docs.tool("open")
    docs.changed("tools")

    await bob.hears("tools/list_changed")
    assert bob.heard("prompts/list_changed") == []


async def test_changes_are_still_heard_after_a_client_takes_a_session_over(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.prompt("old")
    gateway = await serve({"docs": docs})
    taker, other = [await gateway.connect(HANDSHAKE, roots=[]) for _ in range(2)]
    for client in (taker, other):
        await client.listen()
        await client.list()

    await taker.get("docs__old")
    await until(lambda: len(docs.channels) == 2)
    docs.prompt("new")
    docs.changed()

    for client in (taker, other):
        await client.hears("prompts/list_changed")
        assert await client.names() == ["docs__old", "docs__new"]


async def test_a_list_that_fails_after_a_notice_is_tried_again(docs, serve):
    client = await listening(await serve({"docs": docs}), docs)
    docs.refuse(200, RpcError(-32603, "Still reloading"), method="prompts/list", times=1)

    docs.prompt("new")
    docs.changed()

    await client.hears("prompts/list_changed")
    assert await lists(client, "docs__new")


async def test_an_own_endpoint_acknowledges_only_what_its_upstream_announces(docs, serve):
    docs.capabilities = {"prompts": {"listChanged": True}, "tools": {}}
    client = await (await serve({"docs": docs})).connect(STATELESS, "/servers/docs/mcp")

    await client.listen()

    [acknowledged] = client.heard("subscriptions/acknowledged")
    assert acknowledged["notifications"] == {"promptsListChanged": True}
